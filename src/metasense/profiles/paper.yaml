# Both papers' models and settings. Needs a large GPU; docs/limits.md says what never ran.
# docs/params.md explains every key. `metasense profile NAME` switches profiles.
format: 1
profile: paper

hardware:
  device: auto
  precision: auto

images:
  seed: 0
  streams:
    cifar10:
      order: shuffled
      draws:
        - {source: cifar10, items: 1000, probe: 5000}
    cifar10_pacs:
      order: by_domain
      draws:
        - {source: cifar10, items: 2000, probe: 5000}
        - {source: pacs, items: 2000, probe: 350}

experts:
  alexnet:
    backend: torchvision
    model: alexnet
    weights: IMAGENET1K_V1
  googlenet:
    backend: torchvision
    model: googlenet
    weights: IMAGENET1K_V1
  efficientnet:
    backend: timm
    model: efficientnet_b0.ra_in1k
  vit:
    backend: transformers
    model: google/vit-base-patch16-224
  clip:
    backend: open_clip
    model: ViT-B-32
    weights: openai
    head: zero_shot
  align:
    backend: transformers
    model: kakaobrain/align-base
    head: zero_shot
  siglip:
    backend: transformers
    model: google/siglip-base-patch16-224
    head: zero_shot
  metaclip:
    backend: open_clip
    model: ViT-B-32
    weights: metaclip_400m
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
      pairs:
        - [alexnet, vit]
        - [alexnet, googlenet]
        - [efficientnet, vit]
        - [efficientnet, googlenet]
    cifar10_pacs:
      checkpoints: [1500, 2500, 4000]
      pairs:
        - [metaclip, siglip]
        - [clip, align]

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
    arc_easy: {train: all, validation: all, test: all}
    arc_challenge: {train: all, validation: all, test: all}
    generated: {train: 600, validation: 100}
    truthfulqa: {test: 250}
    mmlu: {test: all}
    hellaswag: {test: all}
    commonsense_qa: {test: all}
    nq_open: {test: all}
  free_form: {train: 1000, validation: 250}
  examples: {count: 4000, truthfulqa: true}

llm:
  models:
    llama3: meta-llama/Meta-Llama-3-8B-Instruct
    phi3: microsoft/Phi-3-mini-4k-instruct
    mistral: mistralai/Mistral-7B-Instruct-v0.3
    gemma: google/gemma-7b
    qwen2: Qwen/Qwen2-7B
  # The paper trains at 256 tokens, which our training questions fit. MMLU's are longer.
  limits: {max_length: 1024, max_new_tokens: 32, batch_size: 16}
  calibration_items: 250
  tuned:
    llama3-ours: {model: llama3, recipe: ours, training: {gradient_checkpointing: true}}
    llama3-paper: {model: llama3, recipe: paper, training: {gradient_checkpointing: true}}
    llama3-alpha0:
      model: llama3
      recipe: paper
      training: {gradient_checkpointing: true, confidence_weight: 0}
    phi3-ours: {model: phi3, recipe: ours}
    phi3-paper: {model: phi3, recipe: paper}
  # These cost money, so they are left for you to name. docs/language-models.md shows how.
  hosted: {}

calibration:
  bins: 15
  seed: 0

grounding:
  ragtruth: {reader: HuggingFaceTB/SmolLM2-135M-Instruct, sources: 450, folds: 5, seed: 0}
