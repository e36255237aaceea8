"""The gateway on a mock endpoint: its latency beside LiteLLM's proxy, a long load, and a replay.

    python benchmarks/gateway.py latency PATH/TO/litellm    # from `pip install 'litellm[proxy]'`
    python benchmarks/gateway.py load [MINUTES]
    python benchmarks/gateway.py replay

LiteLLM pins many packages, so give it an environment of its own.
"""

import asyncio
import json
import math
import os
import random
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import numpy as np
import pandas as pd
import psutil
from aiohttp import web

from metasense.gateway.export import read_journal
from metasense.selection import Arbiter, replay_trials

METASENSE = [sys.executable, "-c", "import sys, metasense.cli; sys.exit(metasense.cli.main())"]
COSTS = {"cheap": 1, "dear": 10}
CHAT = "/v1/chat/completions"
TOKEN = f"sk-{secrets.token_hex(32)}"
# It downloads each of these, unless told to use its own copy.
FETCHED_BY_LITELLM = (
    *("ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS"),
    *("MODEL_COST_MAP", "POLICY_TEMPLATES"),
)
ROUNDS, REQUESTS_IN_A_ROUND, CLIENTS = 5, 100, 64
WORDS = "which river city metal planet poet year king ocean bird song law".split()  # noqa: SIM905


def mock(port, seconds):
    async def complete(_):
        await asyncio.sleep(seconds)
        token = {"token": "Paris", "logprob": math.log(random.uniform(0.3, 1)), "top_logprobs": []}
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": "Paris"},
            "logprobs": {"content": [token | {"bytes": None}]},
            "finish_reason": "stop",
        }
        usage = {"prompt_tokens": 50, "completion_tokens": 1, "total_tokens": 51}
        about = {"id": "1", "object": "chat.completion", "created": 0, "model": "cheap"}
        return web.json_response(about | {"choices": [choice], "usage": usage})

    app = web.Application()
    app.router.add_post(CHAT, complete)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None)


@contextmanager
def server(*command, probe="/status", **variables):
    """Yields its URL and its process, once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [*map(str, command), "--port", str(port)]
    with subprocess.Popen(words, env=os.environ | variables, stdout=subprocess.DEVNULL) as process:
        try:
            asyncio.run(wait_for(f"http://127.0.0.1:{port}{probe}", process))
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()


async def wait_for(url, process):
    async with aiohttp.ClientSession() as session:
        while process.poll() is None:
            try:
                await session.get(url)
                return
            except aiohttp.ClientError:
                await asyncio.sleep(0.05)
    sys.exit("A server did not start.")


def gateway(name, upstream=None):
    flags = ["--arbiter", f"{name}.json", "--state", name]
    if upstream:
        flags += ["--endpoint", upstream, "--model=cheap", "--model=dear"]
        flags += ["--input-price=1", "--output-price=1", "--daily-dollars=1e6"]
    return server(*METASENSE, "gateway", *flags, METASENSE_GATEWAY_TOKEN=TOKEN)


def question():
    text = " ".join(random.choices(WORDS, k=40))
    return {"model": "cheap", "messages": [{"role": "user", "content": text}]}


async def post(session, url, body):
    async with session.post(
        url, json=body, headers={"Authorization": f"Bearer {TOKEN}"}
    ) as response:
        response.raise_for_status()
        return await response.json()


def latency(litellm):
    """Each request makes one call of the endpoint. The servers take turns, request by request."""
    with ExitStack() as stack:
        direct, _ = stack.enter_context(server(sys.executable, __file__, "mock", 0))
        urls = {"direct": direct}
        for policy in ("router", "cascade"):
            arbiter = Arbiter(list(COSTS), policy=policy, costs=COSTS, budget=1.0, burn_in=0)
            arbiter.save(f"{policy}.json")
            urls[policy], _ = stack.enter_context(gateway(policy, direct))
        target = {"model": "openai/cheap", "api_base": f"{direct}/v1", "api_key": "none"}
        config = {"model_list": [{"model_name": "cheap", "litellm_params": target}]}
        Path("litellm.yaml").write_text(json.dumps(config))
        flags = ("--config", "litellm.yaml", "--host", "127.0.0.1", "--telemetry", "False")
        variables = {f"LITELLM_LOCAL_{name}": "True" for name in FETCHED_BY_LITELLM}
        variables |= {"LITELLM_MASTER_KEY": TOKEN, "LITELLM_LOG": "ERROR"}
        proxy = server(litellm, *flags, probe="/health/liveliness", **variables)
        urls["litellm"], _ = stack.enter_context(proxy)
        seconds = asyncio.run(timed(urls))
    medians = {name: np.median(rounds, axis=1) for name, rounds in seconds.items()}
    added = {name: 1000 * (medians[name] - medians["direct"]) for name in urls if name != "direct"}
    for name, values in added.items():
        ratios = values / added["litellm"]
        print(
            f"{name}: adds {np.median(values):.2f} ms ({values.min():.2f} to {values.max():.2f}), "
            f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f}) of LiteLLM's; "
            f"the 99th percentile is {1000 * np.quantile(seconds[name], 0.99):.1f} ms"
        )


async def timed(urls):
    seconds = {name: np.empty((ROUNDS + 1, REQUESTS_IN_A_ROUND)) for name in urls}
    async with aiohttp.ClientSession() as session:
        for place in np.ndindex(ROUNDS + 1, REQUESTS_IN_A_ROUND):
            for name in random.sample(list(urls), len(urls)):
                body, started = question(), time.perf_counter()
                await post(session, urls[name] + CHAT, body)
                seconds[name][place] = time.perf_counter() - started
                # LiteLLM goes on working after it replies, which must not slow the next server.
                await asyncio.sleep(0.005)
    return {name: rounds[1:] for name, rounds in seconds.items()}  # the first warms up


def load(minutes=10):
    """Chats through a cascade, with feedback on every other one, and then kill -9."""
    Arbiter(list(COSTS), policy="cascade", costs=COSTS, budget=4.0).save("cascade.json")
    with server(sys.executable, __file__, "mock", 0.2) as (upstream, _):
        started = time.perf_counter()
        with gateway("cascade", upstream) as (url, process):
            print(f"A start with an empty journal takes {cpu_seconds(process):.2f} s of CPU time.")
            decided, graded, errors = asyncio.run(callers(url, process, 60 * float(minutes)))
        elapsed = time.perf_counter() - started
        with gateway("cascade", upstream) as (_, process):
            print(f"A start with the full one takes {cpu_seconds(process):.2f} s.")
    rows = read_journal("cascade").frame
    lost = len(decided - set(rows["item"])) + len(
        graded - set(rows.dropna(subset="correct")["item"])
    )
    size = sum(file.stat().st_size for file in Path("cascade").iterdir())
    print(
        f"{len(decided):,} decisions and {len(graded):,} feedbacks in {elapsed:.0f} s. {errors} "
        f"errors, {lost} lost. The journal has {size / len(decided):,.0f} bytes for a decision."
    )


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


async def callers(url, process, seconds):
    decided, graded, errors = set(), set(), []
    end = time.monotonic() + seconds

    async def call(session):
        while time.monotonic() < end:
            try:
                decision = (await post(session, url + CHAT, question()))["metasense"]
                decided.add(decision["item"])
                if random.random() < 0.5:
                    correct = random.random() < decision["confidence"]
                    await post(
                        session, f"{url}/feedback", {"item": decision["item"], "correct": correct}
                    )
                    graded.add(decision["item"])
            except aiohttp.ClientError as error:
                errors.append(error)

    async def watch():
        for tenth in range(1, 11):
            await asyncio.sleep(seconds / 10)
            megabytes = psutil.Process(process.pid).memory_info().rss / 1e6
            print(f"{10 * tenth}%: {len(decided):,} decisions, {megabytes:.1f} MB", flush=True)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(watch(), *(call(session) for _ in range(CLIENTS)))
    return decided, graded, len(errors)


def replay():
    """The drifting stream of six language models, through `/choose` and `/feedback`."""
    prices = {"Mistral": 0.016, "Mixtral": 0.049, "Yi-34b": 0.066, "Llama-70b": 0.075}
    prices |= {"gpt-3.5-turbo": 0.084, "gpt-4-turbo": 1.0}
    table = pd.read_parquet(Path(os.environ["METASENSE_DATA_DIR"], "predictions/llm_drift.parquet"))
    table = table.loc[
        table["expert"].isin(list(prices)), ["item", "expert", "confidence", "correct"]
    ]
    for policy, budget in (("metacognitive", {}), ("cascade", {"budget": 0.4})):
        settings = {"policy": policy, "costs": prices, "max_error": 0.1, **budget}
        expected = replay_trials(table, experts=list(prices), **settings).choices
        Arbiter(list(prices), **settings).save(f"{policy}.json")
        with gateway(policy) as (url, _):
            served = pd.DataFrame(asyncio.run(stream(url, table))[-len(expected) :])
        same = (served["expert"].to_numpy() == expected["chosen"].to_numpy()) & (
            served["abstained"].to_numpy() == expected["abstained"].to_numpy()
        )
        print(f"{policy}: {same.sum():,} of {len(same):,} choices and abstentions are the same")


async def stream(url, table):
    decisions = []
    async with aiohttp.ClientSession() as session:
        for _, rows in table.groupby("item", sort=False):
            rows = rows.to_dict("records")
            answers = {row["expert"]: row["confidence"] for row in rows}
            decisions.append(await post(session, f"{url}/choose", {"answers": answers}))
            correct = {row["expert"]: row["correct"] for row in rows}
            await post(
                session, f"{url}/feedback", {"item": decisions[-1]["item"], "correct": correct}
            )
    return decisions


if __name__ == "__main__":
    name, *words = sys.argv[1:]
    if name == "mock":
        mock(port=int(words[-1]), seconds=float(words[0]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            {"latency": latency, "load": load, "replay": replay}[name](*words)
