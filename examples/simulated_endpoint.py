"""Two simulated models behind OpenAI's chat API: python simulated_endpoint.py PORT

`cheap` and `dear` answer "What is 12 + 34?" and "What is 12 * 34?". Both find products harder,
and both know roughly how likely they are to be right.
"""

import json
import math
import random
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The mean log odds of being right.
SKILL = {("cheap", "+"): 2.0, ("cheap", "*"): -2.0, ("dear", "+"): 4.0, ("dear", "*"): 2.0}


def completion(model, prompt):
    rng = random.Random(model + prompt)
    asked = re.search(r"(\d+) ([+*]) (\d+)", prompt)
    answer, chance = "I only do sums and products.", 0.5
    if asked:
        first, second = int(asked[1]), int(asked[3])
        right = first + second if asked[2] == "+" else first * second
        chance = 1 / (1 + math.exp(-rng.gauss(SKILL[model, asked[2]], 2)))
        answer = str(right if rng.random() < chance else right + rng.randrange(1, 100))
    choice = {
        "message": {"role": "assistant", "content": answer},
        "logprobs": {"content": [{"token": answer, "logprob": math.log(chance) / 2}]},
        "finish_reason": "stop",
    }
    usage = {"prompt_tokens": 20, "completion_tokens": 2, "total_tokens": 22}
    return {"model": model, "choices": [choice], "usage": usage}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = completion(request["model"], request["messages"][-1]["content"])
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
