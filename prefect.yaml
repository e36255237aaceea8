# `metasense serve` registers these. Times are in UTC unless a schedule has a `timezone`.
name: metasense

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $PWD }}"

deployments:
  - name: reproduce
    entrypoint: flows/reproduce.py:reproduce
    work_pool: {name: metasense}
    schedules:
      - cron: "0 2 * * *"

  - name: monitor
    entrypoint: flows/monitor.py:monitor
    work_pool: {name: metasense}
    # For a gateway, add `journal: FOLDER`, or `journal_env: NAME` of a variable with its URL.
    parameters: {inbox: inbox, state: monitor}
    # One run takes all the files, so runs that were missed need not be made up.
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    schedules:
      - cron: "*/10 * * * *"

  - name: sweep
    entrypoint: flows/sweep.py:sweep
    work_pool: {name: metasense}
    parameters:
      grid:
        replay.linucb.alpha: [0.1, 0.5, 2.0]
    schedules:
      - cron: "0 4 * * 0"
        active: false
