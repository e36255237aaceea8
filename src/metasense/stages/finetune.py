"""Train one language model's LoRA adapter and confidence head."""

from metasense.datasets.question import read_questions
from metasense.hardware import choose_hardware
from metasense.llm.adapter import save_adapter
from metasense.llm.base_model import load_base_model
from metasense.llm.packing import tokenize
from metasense.llm.training import finetune
from metasense.stages import paths
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params


def run(params: Params, name: str) -> Outcome:
    llm, hardware = params.llm, choose_hardware(params.hardware)
    questions = read_questions(paths.QUESTIONS, "train")
    base, tokenizer = load_base_model(llm.models[name], hardware, llm.max_length)
    tokenized = tokenize(questions, tokenizer, llm.max_length)
    model, head, history = finetune(base, tokenized, llm.lora, llm.training)
    save_adapter(model, head, llm.models[name], paths.adapter(name))
    trained, total = model.get_nb_trainable_parameters()
    losses = history.drop(columns="learning_rate")
    return Outcome(
        params={
            "model": llm.models[name],
            "max_length": llm.max_length,
            "lora": llm.lora,
            "training": llm.training,
            "ran_on": str(hardware),
        },
        metrics={
            "steps": len(history),
            "lora_weights": trained,
            "lora_share_of_weights": trained / total,
            "last_epoch": losses.tail(len(losses) // llm.training.epochs).mean().to_dict(),
        },
        curves={"losses": losses, "schedule": history[["learning_rate"]]},
        artifacts=[paths.adapter(name)],
    )
