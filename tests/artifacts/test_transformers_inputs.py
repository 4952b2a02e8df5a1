"""What transformers models are fed, and which are refused. torch runs in the test's own process."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts.formats.pytorch.in_torch.failures import Refusal, explain
from ireebench_async.artifacts.transformers_files import shards_in
from tests.torch_models import edit_config, need_torch, save_transformer

TEXT = ["batch_size", "sequence_length"]
DECODER_TEXT = ["batch_size", "decoder_sequence_length"]
IMAGE = ["batch_size", 3, "height", "width"]
WORDS = {"input_ids": TEXT, "attention_mask": TEXT}


def describe(folder):
    need_torch()
    from ireebench_async.artifacts.formats.pytorch.in_torch import jobs

    return jobs.describe(str(folder / "config.json"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "shapes", "first_shape"),
    [
        ("BertModel", WORDS | {"token_type_ids": TEXT}, [1, 18]),  # it has only 20 positions
        ("LlamaForCausalLM", WORDS, [1, 32]),
        ("T5ForConditionalGeneration", WORDS | {"decoder_input_ids": DECODER_TEXT}, [1, 32]),
        ("BartForSequenceClassification", WORDS | {"decoder_input_ids": DECODER_TEXT}, [1, 32]),
        ("ViTForImageClassification", {"pixel_values": IMAGE}, [1, 3, 16, 16]),
        ("CLIPModel", WORDS | {"pixel_values": IMAGE}, [1, 32]),
        (
            "WhisperForConditionalGeneration",
            {"input_features": ["batch_size", 80, 20], "decoder_input_ids": DECODER_TEXT},
            [1, 80, 20],
        ),
        ("Wav2Vec2ForCTC", {"input_values": ["batch_size", "samples"]}, [1, 16_000]),
    ],
)
def test_inputs_come_from_the_config(architecture, shapes, first_shape):
    described = describe(save_transformer(architecture))
    assert {each["name"]: each["shape"] for each in described["inputs"]} == shapes
    assert described["inputs"][0]["usual_shape"] == first_shape
    assert not any(output["is_random"] for output in described["outputs"])
    assert described["notes"] == []


@pytest.mark.slow
def test_the_processors_size_wins_over_the_configs():
    folder = save_transformer("ViTForImageClassification")
    sizes = {"size": {"shortest_edge": 40}, "crop_size": {"height": 24, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(sizes))
    assert describe(folder)["inputs"][0]["usual_shape"] == [1, 3, 24, 32]


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_is_read_however_it_was_saved(encoding):
    folder = save_transformer("LlamaForCausalLM")
    clean = describe(folder)
    config = folder / "config.json"
    config.write_text(config.read_text(), encoding, newline="\r\n")
    assert describe(folder) == clean


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.C"}}, "which is never run"),
        ({"architectures": ["BertOfTomorrow"]}, "has no architecture BertOfTomorrow"),
        ({"model_type": None}, "has no model_type"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantized by gptq"),
        ({"num_hidden_layers": 9}, "its weights are not those of BertModel"),
    ],
)
def test_what_cannot_be_timed_is_refused(changes, words):
    folder = save_transformer("BertModel")
    (folder / "mine.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit_config(folder, **changes)
    with pytest.raises(Refusal, match=words):
        describe(folder)
    assert not (folder / "ran").exists()


@pytest.mark.slow
def test_a_model_that_needs_other_inputs_is_refused():
    with pytest.raises(Refusal, match=r"does not run on input_ids, .* as .pt2"):
        describe(save_transformer("BertForMultipleChoice"))


@pytest.mark.slow
def test_a_head_that_the_weights_lack_is_not_timed():
    folder = save_transformer("BertModel")
    edit_config(folder, architectures=["BertForMaskedLM"])
    described = describe(folder)
    assert [output["name"] for output in described["outputs"]] == ["last_hidden_state"]
    assert described["notes"] == [
        "Its weights lack the head of BertForMaskedLM, so it has none here"
    ]


@pytest.mark.slow
def test_a_few_missing_weights_are_named():
    file = save_transformer("BertModel") / "model.safetensors"
    from safetensors.numpy import load_file, save_file

    weights = load_file(file)
    del weights["pooler.dense.bias"]
    save_file(weights, file)
    notes = describe(file.parent)["notes"]
    assert notes == ["Not among its weights, and so seeded: pooler.dense.bias"]


@given(st.lists(st.text(), min_size=1, max_size=3))
def test_any_chain_of_errors_is_one_short_line(messages):
    error = None
    for message in messages:
        outer = RuntimeError(message * 100)
        outer.__cause__ = error
        error = outer
    sentence = explain(error)
    assert len(sentence.splitlines()) <= 1
    assert len(sentence) < 400


@given(st.lists(st.from_regex(r"(\.\./|/)?[a-z]{1,3}\.(safetensors|bin|py)", fullmatch=True)))
def test_an_index_of_safetensors_names_only_safetensors_beside_it(names):
    index = {"weight_map": dict(enumerate(names))}
    if names and all(Path(name).name == name and "safetensors" in name for name in names):
        assert set(shards_in(index, "model.safetensors.index.json")) == set(names)
        return
    with pytest.raises(ValueError, match="names"):
        shards_in(index, "model.safetensors.index.json")
