# The only definition of the graph; flows/ reads it. A stage depends on each source file that can
# change its results, and tests/pipeline/test_graph.py holds these lists to the imports.
vars:
  - src: src/metasense
  # The project's own venv is the fallback, so nothing has to be activated.
  - stage: PATH="$PATH:$DVC_ROOT/.venv/bin" metasense stage

stages:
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
      - ${src}/stages/preflight.py
    outs:
      - data/inputs
    metrics:
      - data/metrics/preflight.json

  images:
    desc: Draw the image streams.
    cmd: ${stage} images
    params:
      - images
    deps:
      - data/inputs/images.json
      - ${src}/datasets/digits.py
      - ${src}/datasets/image_set.py
      - ${src}/datasets/image_settings.py
      - ${src}/datasets/image_sources.py
      - ${src}/datasets/images.py
      - ${src}/datasets/seeding.py
      - ${src}/datasets/sources.py
      - ${src}/stages/images.py
      - ${src}/trials/cells.py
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
      - ${src}/datasets/benchmarks.py
      - ${src}/datasets/generated.py
      - ${src}/datasets/leveled.py
      - ${src}/datasets/open_answers.py
      - ${src}/datasets/own_questions.py
      - ${src}/datasets/question.py
      - ${src}/datasets/question_settings.py
      - ${src}/datasets/questions.py
      - ${src}/datasets/ragtruth.py
      - ${src}/datasets/seeding.py
      - ${src}/datasets/sources.py
      - ${src}/stages/questions.py
      - ${src}/trials/cells.py
      - ${src}/trials/delimited.py
      - ${src}/trials/formats.py
      - ${src}/trials/harness.py
      - ${src}/trials/header.py
      - ${src}/trials/json_lines.py
      - ${src}/trials/limits.py
      - ${src}/trials/logits.py
      - ${src}/trials/roles.py
      - ${src}/trials/table.py
      - ${src}/trials/workbooks.py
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
        - ${src}/datasets/image_set.py
        - ${src}/experts/backends.py
        - ${src}/experts/encoder.py
        - ${src}/experts/heads.py
        - ${src}/experts/inference.py
        - ${src}/experts/settings.py
        - ${src}/hardware.py
        - ${src}/hub.py
        - ${src}/pretrained.py
        - ${src}/stages/expert.py
        - ${src}/trials/cells.py
        - ${src}/trials/logits.py
        - ${src}/trials/ranking.py
        - ${src}/trials/table.py
        - ${src}/experts/${item.backend}_backend.py
      outs:
        - data/trials/${key}
      metrics:
        - data/metrics/expert-${key}.json
      plots:
        - data/plots/expert-${key}.csv: *curves

  costs:
    desc: Measure what an image costs each expert.
    cmd: ${stage} costs
    params:
      - hardware
      - experts
      - cascade.cost
    deps:
      - data/images
      - data/inputs
      - ${src}/datasets/image_set.py
      - ${src}/experts/backends.py
      - ${src}/experts/costs.py
      - ${src}/experts/encoder.py
      - ${src}/experts/heads.py
      - ${src}/experts/inference.py
      - ${src}/experts/settings.py
      - ${src}/hardware.py
      - ${src}/hub.py
      - ${src}/stages/costs.py
      - ${src}/trials/cells.py
      - ${src}/trials/logits.py
      - ${src}/trials/table.py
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
        - stan/mirror_windows.stan
        - stan/type2
        - ${src}/metad/build.py
        - ${src}/metad/counts.py
        - ${src}/metad/diagnostics.py
        - ${src}/metad/flags.py
        - ${src}/metad/marginal.py
        - ${src}/metad/opencl.py
        - ${src}/metad/opencl_probe.py
        - ${src}/metad/placement.py
        - ${src}/metad/sampling.py
        - ${src}/metad/settings.py
        - ${src}/metad/toolchain.py
        - ${src}/metad/type1.py
        - ${src}/metad/units.py
        - ${src}/metad/windows.py
        - ${src}/report/canvas.py
        - ${src}/report/tabular.py
        - ${src}/report/windows.py
        - ${src}/stages/metad.py
        - ${src}/trials/table.py
      outs:
        - data/metad/${key}
      metrics:
        - data/metrics/metad-${key}.json
      plots:
        - data/plots/metad-${key}.csv: *curves

  replay:
    foreach: ${images.streams}
    do:
      desc: Replay the paper's bandits and ours on each pair of experts.
      cmd: ${stage} 'replay@${key}'
      params:
        - experts
        - replay
        - metad.burn_in
        - metad.window
        - metad.update_every
      deps:
        - data/trials
        - data/metad/${key}/windows.csv
        - ${src}/selection/core
        - ${src}/intervals.py
        - ${src}/metad/toolchain.py
        - ${src}/report/canvas.py
        - ${src}/report/markdown.py
        - ${src}/report/published.py
        - ${src}/report/selection.py
        - ${src}/report/sweep_tables.py
        - ${src}/report/tabular.py
        - ${src}/report/windows.py
        - ${src}/selection/answers.py
        - ${src}/selection/arbiter.py
        - ${src}/selection/build.py
        - ${src}/selection/engine.py
        - ${src}/selection/feeding.py
        - ${src}/selection/playing.py
        - ${src}/selection/policies.py
        - ${src}/selection/reading.py
        - ${src}/selection/recording.py
        - ${src}/selection/scores.py
        - ${src}/selection/settings.py
        - ${src}/selection/stored.py
        - ${src}/selection/sweep.py
        - ${src}/stages/reading.py
        - ${src}/stages/replay.py
        - ${src}/stages/selecting.py
        - ${src}/trials/cells.py
        - ${src}/trials/delimited.py
        - ${src}/trials/formats.py
        - ${src}/trials/harness.py
        - ${src}/trials/header.py
        - ${src}/trials/json_lines.py
        - ${src}/trials/limits.py
        - ${src}/trials/logits.py
        - ${src}/trials/reading.py
        - ${src}/trials/roles.py
        - ${src}/trials/table.py
        - ${src}/trials/user_trials.py
        - ${src}/trials/wide.py
        - ${src}/trials/workbooks.py
      outs:
        - data/replay/${key}
      metrics:
        - data/metrics/replay-${key}.json
      plots:
        - data/plots/replay-${key}.csv: *curves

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
        - ${src}/selection/core
        - ${src}/intervals.py
        - ${src}/metad/toolchain.py
        - ${src}/report/canvas.py
        - ${src}/report/markdown.py
        - ${src}/report/sweep.py
        - ${src}/report/sweep_tables.py
        - ${src}/report/tabular.py
        - ${src}/selection/answers.py
        - ${src}/selection/build.py
        - ${src}/selection/engine.py
        - ${src}/selection/playing.py
        - ${src}/selection/policies.py
        - ${src}/selection/reading.py
        - ${src}/selection/recording.py
        - ${src}/selection/scores.py
        - ${src}/selection/settings.py
        - ${src}/selection/sweep.py
        - ${src}/stages/reading.py
        - ${src}/stages/selecting.py
        - ${src}/stages/sweep.py
        - ${src}/trials/cells.py
        - ${src}/trials/delimited.py
        - ${src}/trials/formats.py
        - ${src}/trials/harness.py
        - ${src}/trials/header.py
        - ${src}/trials/json_lines.py
        - ${src}/trials/limits.py
        - ${src}/trials/logits.py
        - ${src}/trials/reading.py
        - ${src}/trials/roles.py
        - ${src}/trials/table.py
        - ${src}/trials/user_trials.py
        - ${src}/trials/wide.py
        - ${src}/trials/workbooks.py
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
        - ${src}/selection/core
        - ${src}/intervals.py
        - ${src}/metad/toolchain.py
        - ${src}/report/canvas.py
        - ${src}/report/markdown.py
        - ${src}/report/sweep.py
        - ${src}/report/sweep_tables.py
        - ${src}/report/tabular.py
        - ${src}/selection/answers.py
        - ${src}/selection/build.py
        - ${src}/selection/engine.py
        - ${src}/selection/playing.py
        - ${src}/selection/policies.py
        - ${src}/selection/reading.py
        - ${src}/selection/recording.py
        - ${src}/selection/scores.py
        - ${src}/selection/settings.py
        - ${src}/selection/sweep.py
        - ${src}/stages/cascade.py
        - ${src}/stages/selecting.py
        - ${src}/trials/cells.py
        - ${src}/trials/delimited.py
        - ${src}/trials/formats.py
        - ${src}/trials/harness.py
        - ${src}/trials/header.py
        - ${src}/trials/json_lines.py
        - ${src}/trials/limits.py
        - ${src}/trials/logits.py
        - ${src}/trials/reading.py
        - ${src}/trials/roles.py
        - ${src}/trials/table.py
        - ${src}/trials/user_trials.py
        - ${src}/trials/wide.py
        - ${src}/trials/workbooks.py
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
        - ${src}/calibration/metrics.py
        - ${src}/calibration/scaling.py
        - ${src}/datasets/question.py
        - ${src}/hardware.py
        - ${src}/hub.py
        - ${src}/llm/base_model.py
        - ${src}/llm/frozen.py
        - ${src}/llm/generation.py
        - ${src}/llm/grading.py
        - ${src}/llm/head.py
        - ${src}/llm/listening.py
        - ${src}/llm/own_answers.py
        - ${src}/llm/packing.py
        - ${src}/llm/probing.py
        - ${src}/llm/scores.py
        - ${src}/llm/scoring.py
        - ${src}/llm/settings.py
        - ${src}/metad/arms.py
        - ${src}/metad/counts.py
        - ${src}/metad/flags.py
        - ${src}/metad/measures.py
        - ${src}/metad/mle.py
        - ${src}/metad/newton.py
        - ${src}/metad/settings.py
        - ${src}/metad/type1.py
        - ${src}/pretrained.py
        - ${src}/stages/frozen.py
        - ${src}/trials/ranking.py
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
        - ${src}/calibration/metrics.py
        - ${src}/calibration/scaling.py
        - ${src}/datasets/generated.py
        - ${src}/datasets/leveled.py
        - ${src}/datasets/question.py
        - ${src}/datasets/seeding.py
        - ${src}/hardware.py
        - ${src}/hub.py
        - ${src}/llm/adapter.py
        - ${src}/llm/base_model.py
        - ${src}/llm/checkpoints.py
        - ${src}/llm/frozen.py
        - ${src}/llm/generation.py
        - ${src}/llm/grading.py
        - ${src}/llm/head.py
        - ${src}/llm/job.py
        - ${src}/llm/listening.py
        - ${src}/llm/lora.py
        - ${src}/llm/losses.py
        - ${src}/llm/own_answers.py
        - ${src}/llm/packing.py
        - ${src}/llm/probing.py
        - ${src}/llm/scores.py
        - ${src}/llm/scoring.py
        - ${src}/llm/settings.py
        - ${src}/llm/training.py
        - ${src}/metad/arms.py
        - ${src}/metad/counts.py
        - ${src}/metad/flags.py
        - ${src}/metad/measures.py
        - ${src}/metad/mle.py
        - ${src}/metad/newton.py
        - ${src}/metad/settings.py
        - ${src}/metad/type1.py
        - ${src}/pretrained.py
        - ${src}/stages/finetune.py
        - ${src}/trials/ranking.py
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
        - ${src}/calibration/metrics.py
        - ${src}/calibration/scaling.py
        - ${src}/datasets/question.py
        - ${src}/datasets/seeding.py
        - ${src}/hardware.py
        - ${src}/hub.py
        - ${src}/llm/answering.py
        - ${src}/llm/base_model.py
        - ${src}/llm/frozen.py
        - ${src}/llm/generation.py
        - ${src}/llm/grading.py
        - ${src}/llm/head.py
        - ${src}/llm/listening.py
        - ${src}/llm/own_answers.py
        - ${src}/llm/packing.py
        - ${src}/llm/probing.py
        - ${src}/llm/prompting.py
        - ${src}/llm/scores.py
        - ${src}/llm/scoring.py
        - ${src}/llm/settings.py
        - ${src}/metad/arms.py
        - ${src}/metad/counts.py
        - ${src}/metad/flags.py
        - ${src}/metad/measures.py
        - ${src}/metad/mle.py
        - ${src}/metad/newton.py
        - ${src}/metad/settings.py
        - ${src}/metad/type1.py
        - ${src}/pretrained.py
        - ${src}/stages/answer_base.py
        - ${src}/stages/answering.py
        - ${src}/trials/ranking.py
        - ${src}/trials/table.py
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
        - ${src}/calibration/metrics.py
        - ${src}/calibration/scaling.py
        - ${src}/datasets/question.py
        - ${src}/datasets/seeding.py
        - ${src}/hardware.py
        - ${src}/hub.py
        - ${src}/llm/adapter.py
        - ${src}/llm/answering.py
        - ${src}/llm/base_model.py
        - ${src}/llm/frozen.py
        - ${src}/llm/generation.py
        - ${src}/llm/grading.py
        - ${src}/llm/head.py
        - ${src}/llm/listening.py
        - ${src}/llm/own_answers.py
        - ${src}/llm/packing.py
        - ${src}/llm/probing.py
        - ${src}/llm/prompting.py
        - ${src}/llm/scores.py
        - ${src}/llm/scoring.py
        - ${src}/llm/settings.py
        - ${src}/metad/arms.py
        - ${src}/metad/counts.py
        - ${src}/metad/flags.py
        - ${src}/metad/measures.py
        - ${src}/metad/mle.py
        - ${src}/metad/newton.py
        - ${src}/metad/settings.py
        - ${src}/metad/type1.py
        - ${src}/pretrained.py
        - ${src}/stages/answer_tuned.py
        - ${src}/stages/answering.py
        - ${src}/trials/ranking.py
        - ${src}/trials/table.py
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
        - ${src}/datasets/question.py
        - ${src}/datasets/seeding.py
        - ${src}/llm/grading.py
        - ${src}/llm/hosted.py
        - ${src}/llm/settings.py
        - ${src}/stages/answer_hosted.py
        - ${src}/stages/answering.py
        - ${src}/trials/table.py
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
      - ${src}/calibration/baselines.py
      - ${src}/calibration/comparison.py
      - ${src}/calibration/conformal.py
      - ${src}/calibration/metrics.py
      - ${src}/calibration/scaling.py
      - ${src}/calibration/settings.py
      - ${src}/calibration/study.py
      - ${src}/intervals.py
      - ${src}/metad/arms.py
      - ${src}/metad/counts.py
      - ${src}/metad/flags.py
      - ${src}/metad/measures.py
      - ${src}/metad/mle.py
      - ${src}/metad/newton.py
      - ${src}/metad/settings.py
      - ${src}/metad/type1.py
      - ${src}/report/calibration.py
      - ${src}/report/canvas.py
      - ${src}/report/markdown.py
      - ${src}/report/published.py
      - ${src}/report/study_figures.py
      - ${src}/report/study_tables.py
      - ${src}/report/tabular.py
      - ${src}/stages/calibration.py
      - ${src}/trials/ranking.py
      - ${src}/trials/table.py
    outs:
      - data/calibration
    metrics:
      - data/metrics/calibration.json
    plots:
      - data/plots/calibration.csv: *curves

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
      - ${src}/report/page.html
      - ${src}/selection/core
      - ${src}/calibration/baselines.py
      - ${src}/calibration/changes.py
      - ${src}/calibration/comparison.py
      - ${src}/calibration/conformal.py
      - ${src}/calibration/estimates.py
      - ${src}/calibration/metrics.py
      - ${src}/calibration/scaling.py
      - ${src}/calibration/settings.py
      - ${src}/calibration/study.py
      - ${src}/calibration/trials.py
      - ${src}/intervals.py
      - ${src}/metad/arms.py
      - ${src}/metad/coding.py
      - ${src}/metad/counts.py
      - ${src}/metad/diagnostics.py
      - ${src}/metad/flags.py
      - ${src}/metad/live.py
      - ${src}/metad/marginal.py
      - ${src}/metad/measures.py
      - ${src}/metad/mle.py
      - ${src}/metad/newton.py
      - ${src}/metad/pooling.py
      - ${src}/metad/settings.py
      - ${src}/metad/tables.py
      - ${src}/metad/toolchain.py
      - ${src}/metad/trial_fits.py
      - ${src}/metad/type1.py
      - ${src}/metad/units.py
      - ${src}/report/canvas.py
      - ${src}/report/choosing.py
      - ${src}/report/experts_section.py
      - ${src}/report/findings.py
      - ${src}/report/markdown.py
      - ${src}/report/page.py
      - ${src}/report/page_figures.py
      - ${src}/report/published.py
      - ${src}/report/selection.py
      - ${src}/report/standings.py
      - ${src}/report/study_section.py
      - ${src}/report/study_tables.py
      - ${src}/report/sweep_tables.py
      - ${src}/report/tabular.py
      - ${src}/report/windows.py
      - ${src}/selection/answers.py
      - ${src}/selection/build.py
      - ${src}/selection/engine.py
      - ${src}/selection/playing.py
      - ${src}/selection/policies.py
      - ${src}/selection/reading.py
      - ${src}/selection/recording.py
      - ${src}/selection/scores.py
      - ${src}/selection/settings.py
      - ${src}/selection/sweep.py
      - ${src}/stages/headlines.py
      - ${src}/stages/reading.py
      - ${src}/stages/reporting.py
      - ${src}/stages/selecting.py
      - ${src}/stages/summary.py
      - ${src}/trials/cells.py
      - ${src}/trials/delimited.py
      - ${src}/trials/formats.py
      - ${src}/trials/harness.py
      - ${src}/trials/header.py
      - ${src}/trials/json_lines.py
      - ${src}/trials/limits.py
      - ${src}/trials/logits.py
      - ${src}/trials/ranking.py
      - ${src}/trials/reading.py
      - ${src}/trials/roles.py
      - ${src}/trials/table.py
      - ${src}/trials/user_trials.py
      - ${src}/trials/wide.py
      - ${src}/trials/workbooks.py
    outs:
      # DVC never skips a stage with a persistent output, so each new state gets its MLflow run.
      - data/summary.md: {persist: true}
      - data/report.html
    metrics:
      - data/headlines.json
