# Small pretrained models on embedded data: minutes on two cores.
# docs/params.md explains every key. `metasense profile NAME` switches profiles.
format: 1
profile: quick

hardware:
  device: auto
  precision: auto

images:
  seed: 0
  streams:
    digits:
      order: by_domain
      draws:
        - {source: digits, items: 400, probe: 150}

experts:
  resnet18:
    backend: timm
    model: resnet18.a1_in1k
  dinov2:
    backend: transformers
    model: facebook/dinov2-small

metad:
  backend: auto
  burn_in: 100
  window: 100
  update_every: 50
  earlier_windows: 4
  ratings: 4
  chains: 4
  warmup: 500
  draws: 1000
  adapt_delta: 0.95
  seed: 0

replay:
  linucb:
    alpha: 0.5
  lints:
    sigma: 0.5
    epsilon: 1.0e-6
    runs: 5
  seed: 0
  streams:
    digits:
      checkpoints: [200, 300, 400]

sweep:
  pools: [pairs, all]
  grid:
    feedback: [full, chosen]
  seeds: 5
  seed: 0

cascade:
  cost: gflops
  budgets: [0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0, 1.5]
  seeds: 5
  seed: 0

questions:
  seed: 0
  sources:
    generated: {train: 200, validation: 80, test: 100}
  free_form: {train: 40, validation: 30, test: 20}

llm:
  models:
    smollm2: HuggingFaceTB/SmolLM2-135M-Instruct
  limits: {max_length: 256, max_new_tokens: 12, batch_size: 16}
  calibration_items: 50
  tuned:
    ours:
      model: smollm2
      recipe: ours
      training: {batch_size: 8, accumulation: 1, warmup_steps: 4}
  hosted: {}

calibration:
  bins: 15
  seed: 0
