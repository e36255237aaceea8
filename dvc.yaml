# The only definition of the graph; flows/ reads it. A project has the stages that its params need.
vars:
  # The project's own command is the fallback, so nothing has to be activated.
  # DVC runs this in the login shell, so it is written for tcsh and fish too.
  - stage: env PATH="$PATH":"$DVC_ROOT"/.venv/bin metasense stage
  # The params may lack this section. If they have it, DVC merges the two.
  - grounding: {}

stages:
  code:
    desc: Note the hashes of the source files that each kind of stage runs.
    cmd: ${stage} code
    deps:
      - src/metasense
      - stan
    outs:
      - data/code

  preflight:
    desc: Find every model, data set and device before any long work, and note their hashes.
    cmd: ${stage} preflight
    params:
      - hardware
      - images
      - experts
      - metad
      - questions
      - llm.models
      - llm.tuned
      - llm.hosted
      - llm.limits
    deps:
      - images
      - models
      - questions
      - data/code/preflight.json
    outs:
      - data/inputs
    metrics:
      - data/metrics/preflight.json

  images:
    desc: Draw the streams.
    cmd: ${stage} images
    params:
      - images
    deps:
      - data/inputs/images.json
      - data/code/images.json
    outs:
      - data/images
    metrics:
      - data/metrics/images.json
    plots:
      - data/plots/images.csv: &curves {template: curves, x: step, y: value}

  questions:
    desc: Draw the question splits.
    cmd: ${stage} questions
    params:
      - questions
    deps:
      - data/inputs/questions.json
      - data/code/questions.json
    outs:
      - data/questions.parquet
    metrics:
      - data/metrics/questions.json
    plots:
      - data/plots/questions.csv: *curves

  expert:
    foreach: ${experts}
    do:
      desc: Run one expert over every stream.
      cmd: ${stage} 'expert@${key}'
      params:
        - hardware
        - experts.${key}
      deps:
        - data/images
        - data/inputs/expert-${key}.json
        - data/code/expert-${item.backend}.json
      outs:
        - data/trials/${key}
        - data/fitted/${key}
      metrics:
        - data/metrics/expert-${key}.json
      plots:
        - data/plots/expert-${key}.csv: *curves

  costs:
    desc: Measure what an item costs each expert.
    cmd: ${stage} costs
    params:
      - hardware
      - experts
      - cascade.cost
    deps:
      - data/images
      - data/inputs
      - data/code/costs.json
    outs:
      - data/costs.json
    metrics:
      - data/metrics/costs.json

  metad:
    foreach: ${images.streams}
    do:
      desc: Fit hierarchical meta-d′ over the windows of one stream.
      cmd: ${stage} 'metad@${key}'
      params:
        - metad
        - experts
      deps:
        - data/trials
        - data/code/metad.json
      outs:
        - data/metad/${key}
      metrics:
        - data/metrics/metad-${key}.json
      plots:
        - data/plots/metad-${key}.csv: *curves

  replay:
    foreach: ${images.streams}
    do:
      desc: Replay the paper's bandits and ours on each pair of experts, and teach an arbiter.
      cmd: ${stage} 'replay@${key}'
      params:
        - experts
        - replay
        - metad.burn_in
        - metad.window
        - metad.update_every
      deps:
        - data/images  # a router reads the items
        - data/trials
        - data/metad/${key}/windows.csv
        - data/costs.json
        - data/code/replay.json
      outs:
        - data/replay/${key}
      metrics:
        - data/metrics/replay-${key}.json
      plots:
        - data/plots/replay-${key}.csv: *curves

  selector:
    foreach: ${images.streams}
    do:
      desc: Put the fitted experts and their arbiter in one model, test it and register it.
      cmd: ${stage} 'selector@${key}'
      params:
        - hardware
        - experts
      deps:
        - data/images
        - data/inputs
        - data/fitted
        - data/trials
        - data/replay/${key}/arbiter.json
        - data/code/selector.json
      outs:
        - data/selectors/${key}
      metrics:
        - data/metrics/selector-${key}.json

  sweep:
    foreach: ${images.streams}
    do:
      desc: Sweep pools, policies, settings and seeds on one stream.
      cmd: ${stage} 'sweep@${key}'
      params:
        - experts
        - replay.linucb
        - replay.lints
        - sweep
        - metad.burn_in
        - metad.window
        - metad.update_every
      deps:
        - data/trials
        - data/metad/${key}/windows.csv
        - data/code/sweep.json
        - models  # where users' own policies are
      outs:
        - data/sweep/${key}
      metrics:
        - data/metrics/sweep-${key}.json
      plots:
        - data/plots/sweep-${key}.csv: *curves

  cascade:
    foreach: ${images.streams}
    do:
      desc: Run a cascade over all the experts on one stream, at each budget.
      cmd: ${stage} 'cascade@${key}'
      params:
        - experts
        - cascade
        - metad.burn_in
      deps:
        - data/trials
        - data/costs.json
        - data/code/cascade.json
      outs:
        - data/cascade/${key}
      metrics:
        - data/metrics/cascade-${key}.json
      plots:
        - data/plots/cascade-${key}.csv: *curves

  frozen:
    foreach: ${llm.models}
    do:
      desc: Grade a language model's own answers, and fit a head on it as it is.
      cmd: ${stage} 'frozen@${key}'
      params:
        - hardware
        - llm.models.${key}
        - llm.limits
      deps:
        - data/questions.parquet
        - data/inputs/llm-${key}.json
        - data/code/frozen.json
      outs:
        - data/frozen/${key}
      metrics:
        - data/metrics/frozen-${key}.json

  finetune:
    foreach: ${llm.tuned}
    do:
      desc: Train a LoRA adapter and a confidence head.
      cmd: ${stage} 'finetune@${key}'
      params:
        - hardware
        - llm.models.${item.model}
        - llm.tuned.${key}
        - llm.limits
      deps:
        - data/questions.parquet
        - data/frozen/${item.model}
        - data/code/finetune.json
      outs:
        - data/adapters/${key}
      metrics:
        - data/metrics/finetune-${key}.json
      plots:
        - data/plots/finetune-${key}.csv: *curves

  answer_base:
    foreach: ${llm.models}
    do:
      desc: Have a language model, as published, answer held-out questions.
      cmd: ${stage} 'answer_base@${key}'
      params:
        - hardware
        - llm.models.${key}
        - llm.limits
        - llm.calibration_items
        - questions.seed
      deps:
        - data/questions.parquet
        - data/frozen/${key}
        - data/code/answer_base.json
      outs:
        - data/answers/base/${key}.parquet
      metrics:
        - data/metrics/answer_base-${key}.json
      plots:
        - data/plots/answer_base-${key}.csv: *curves

  answer_tuned:
    foreach: ${llm.tuned}
    do:
      desc: Have a tuned language model answer held-out questions.
      cmd: ${stage} 'answer_tuned@${key}'
      params:
        - hardware
        - llm.limits
        - llm.calibration_items
        - questions.seed
      deps:
        - data/questions.parquet
        - data/adapters/${key}
        - data/code/answer_tuned.json
      outs:
        - data/answers/tuned/${key}.parquet
      metrics:
        - data/metrics/answer_tuned-${key}.json
      plots:
        - data/plots/answer_tuned-${key}.csv: *curves

  answer_hosted:
    foreach: ${llm.hosted}
    do:
      desc: Have a hosted model answer held-out questions, and state its confidence.
      cmd: ${stage} 'answer_hosted@${key}'
      params:
        - llm.hosted.${key}
        - llm.calibration_items
        - questions.seed
      deps:
        - data/questions.parquet
        - data/code/answer_hosted.json
      outs:
        - data/answers/hosted/${key}.parquet
      metrics:
        - data/metrics/answer_hosted-${key}.json
      plots:
        - data/plots/answer_hosted-${key}.csv: *curves

  calibration:
    desc: Score the language models' confidences beside their baselines.
    cmd: ${stage} calibration
    params:
      - calibration
      - llm.models
      - llm.tuned
      - llm.hosted
      - questions.sources
    deps:
      - data/answers
      - data/code/calibration.json
    outs:
      - data/calibration
    metrics:
      - data/metrics/calibration.json
    plots:
      - data/plots/calibration.csv: *curves

  grounding:
    foreach: ${grounding}
    do:
      desc: Train the head that checks responses against their context, and test it on RAGTruth.
      cmd: ${stage} 'grounding@${key}'
      params:
        - hardware
        - grounding.${key}
      deps:
        - data/code/grounding.json
      outs:
        - data/grounding/${key}
      metrics:
        - data/metrics/grounding-${key}.json

  summary:
    desc: Write the report, print the headline results, and complete the run in MLflow.
    cmd: ${stage} summary
    params:
      - params.yaml:
    deps:
      - data/inputs
      - data/metrics
      - data/trials
      - data/costs.json
      - data/metad
      - data/replay
      - data/sweep
      - data/cascade
      - data/calibration
      # With these it runs whenever another stage does, and so ends that run in MLflow.
      - data/code
      - images
      - models
      - questions
    outs:
      # DVC never skips a stage with a persistent output, so each new state gets its MLflow run.
      - data/summary.md: {persist: true}
      - data/report.html
    metrics:
      - data/headlines.json
