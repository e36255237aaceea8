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
  budgets: [0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0, 1.5]
  seeds: 5
  seed: 0

questions:
  seed: 0
  sources:
    arc_easy: {train: 1200, validation: 400, test: all}
    arc_challenge: {train: 600, validation: 200, test: all}

llm:
  models:
    smollm2: HuggingFaceTB/SmolLM2-135M-Instruct
  tune: [smollm2]
  max_length: 256
  batch_size: 16
  lora:
    rank: 8
    alpha: 16
    dropout: 0.1
    targets: [q_proj, v_proj, o_proj]
  training:
    confidence_weight: 0.1
    learning_rate: 3.0e-4
    epochs: 2
    batch_size: 4
    accumulation: 4
    warmup_steps: 20
    weight_decay: 0.01
    max_grad_norm: 1.0
    head_width: 128
    seed: 0

calibration:
  bins: 15
  seed: 0
