# Real images and questions, with models that two cores can run.
# docs/params.md explains every key. `metasense profile NAME` switches profiles.
format: 1
profile: cpu

hardware:
  device: auto
  precision: auto

images:
  seed: 0
  streams:
    cifar10:
      order: shuffled
      draws:
        - {source: cifar10, items: 1000, probe: 600}
    cifar10_pacs:
      order: by_domain
      draws:
        - {source: cifar10, items: 2000, probe: 600}
        - {source: pacs, items: 2000, probe: 200}

experts:
  resnet18:
    backend: timm
    model: resnet18.a1_in1k
  resnet50:
    backend: timm
    model: resnet50.a1_in1k
  dinov2:
    backend: transformers
    model: facebook/dinov2-small
  vit:
    backend: transformers
    model: google/vit-base-patch16-224
  siglip:
    backend: transformers
    model: google/siglip-base-patch16-224
    head: zero_shot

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
    cifar10:
      checkpoints: [300, 700, 1000]
    cifar10_pacs:
      checkpoints: [1500, 2500, 4000]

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
    arc_easy: {train: all, validation: 400, test: all}
    arc_challenge: {train: all, validation: 200, test: all}
    generated: {train: 150, validation: 30}
    truthfulqa: {test: 500}
    mmlu: {test: 500}
    hellaswag: {test: 500}
    commonsense_qa: {test: 500}
    nq_open: {test: 500}
  free_form: {train: 400, validation: 150}
  examples: {count: 4000, truthfulqa: true}

llm:
  models:
    smollm2: HuggingFaceTB/SmolLM2-135M-Instruct
  limits: {max_length: 256, max_new_tokens: 24, batch_size: 16}
  calibration_items: 250
  tuned:
    ours: {model: smollm2, recipe: ours}
    # The paper's steps of 16 examples are only batched differently.
    paper:
      model: smollm2
      recipe: paper
      training: {batch_size: 8, accumulation: 2}
    alpha0:
      model: smollm2
      recipe: paper
      training: {batch_size: 8, accumulation: 2, confidence_weight: 0}
  hosted: {}

calibration:
  bins: 15
  seed: 0

grounding:
  ragtruth: {reader: HuggingFaceTB/SmolLM2-135M-Instruct, sources: 450, folds: 5, seed: 0}
