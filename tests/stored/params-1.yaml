format: 1
profile: tiny
hardware: {device: cpu, precision: fp32, threads: 1}
images:
  streams:
    tints:
      draws: [{source: tints, folder: images/tints, probe: 30}]
experts:
  own: {backend: python, model: "models/own.py:features", batch_size: 4}
  vit: {backend: transformers, model: models/vit, batch_size: 4}
metad: {backend: cpu, burn_in: 40, window: 40, update_every: 40, chains: 2, warmup: 150, draws: 150}
replay:
  linucb: {alpha: 0.5}
  lints: {sigma: 0.5, runs: 2}
sweep: {policies: [metacognitive, linucb], seeds: 1}
cascade: {cost: gflops, budgets: [0.5, 1.0], seeds: 1}
questions:
  seed: 0
  sources:
    generated: {train: 32, validation: 24, test: 24}
llm:
  models: {tiny: models/llama}
  limits: {max_length: 256, max_new_tokens: 4, batch_size: 8}
  calibration_items: 20
  tuned:
    ours:
      model: tiny
      training: {batch_size: 4, accumulation: 1, warmup_steps: 1, checkpoint_every: 2}
  hosted: {}
calibration: {bins: 15}
