"""Write sums.csv: 300 additions, as prompts with their answers."""

import random
from pathlib import Path

rng = random.Random(0)
pairs = [(rng.randrange(10, 1000), rng.randrange(10, 1000)) for _ in range(300)]
rows = [f"What is {first} + {second}?,{first + second}\n" for first, second in pairs]
Path(__file__).with_name("sums.csv").write_text("prompt,answer\n" + "".join(rows))
