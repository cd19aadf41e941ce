"""The encoder and its loader against transformers, on files that PyTorch wrote."""

import json
import subprocess
import sys

import jax
import numpy as np
import pytest

from benchmarks import parity
from serjax import InputError, Recognizer, load_encoder
from serjax.core.shipped import WAV2VEC2
from serjax.inference.export import export
from serjax.inference.transcription import Transcriber
from serjax.media.audio import read_audio, resample
from serjax.models import wavlm
from serjax.weights.torch_file import read_torch_file
from tests import recipes
from tests.checkpoints import LARGE_STYLE, TINY, write_tiny_checkpoint
from tests.sounds import babble, save
from tests.test_export import assert_the_program_agrees

pytestmark = pytest.mark.peers

SIZES = {key: value for key, value in TINY.items() if key != "model_type"}
WHISPER_SIZES = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1}
WHISPER_SIZES |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
PUBLISHED_FRONT = {
    "conv_dim": [16] * 7,
    "conv_kernel": [10, 3, 3, 3, 3, 2, 2],
    "conv_stride": [5, 2, 2, 2, 2, 2, 2],
    "num_conv_pos_embeddings": 128,
}


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def random_model(torch):
    import transformers

    def make(kind, sizes=SIZES, **settings):
        torch.manual_seed(0)
        model_class = getattr(transformers, kind)
        model = model_class(model_class.config_class(**sizes | settings)).eval()
        # Fresh biases are zero and scales one, which would hide a tensor in the wrong place.
        with torch.no_grad():
            for parameter in model.parameters():
                parameter += 0.1 * torch.randn_like(parameter)
        return model

    return make


def assert_parity(folder):
    errors = parity.compare(str(folder), [babble(0, 0.53)])
    assert {"0", "1", "last"} <= errors.keys()
    assert np.max(list(errors.values())) < 1e-5, parity.report(errors)


def assert_same_parameters(folder, other):
    jax.tree.map(np.testing.assert_array_equal, load_encoder(folder)[1], load_encoder(other)[1])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        pytest.param("HubertModel", PUBLISHED_FRONT, id="hubert-base"),
        pytest.param("HubertModel", PUBLISHED_FRONT | LARGE_STYLE, id="hubert-large"),
        pytest.param("Wav2Vec2Model", {}, id="wav2vec2-base"),
        pytest.param("Wav2Vec2Model", LARGE_STYLE, id="wav2vec2-large"),
        pytest.param("HubertForSequenceClassification", {}, id="hubert-with-a-head"),
        pytest.param("Wav2Vec2ForCTC", LARGE_STYLE, id="wav2vec2-with-a-head"),
        pytest.param(
            "HubertModel",
            {"feat_proj_layer_norm": False, "conv_bias": True, "num_conv_pos_embeddings": 7},
            id="hubert-unusual",
        ),
        # Only HuBERT reads this key.
        pytest.param("Wav2Vec2Model", {"feat_proj_layer_norm": False}, id="wav2vec2-stray-key"),
        pytest.param("WavLMModel", {"num_buckets": 16, "max_bucket_distance": 20}, id="wavlm-base"),
        pytest.param("WavLMForCTC", LARGE_STYLE, id="wavlm-large-with-a-head"),
    ],
)
def test_every_hidden_state_matches(random_model, tmp_path, kind, settings):
    random_model(kind, **settings).save_pretrained(tmp_path)
    assert_parity(tmp_path)


def test_wavlms_published_buckets_match(torch):
    from transformers.models.wavlm.modeling_wavlm import WavLMAttention

    offsets = np.arange(-1600, 1600)
    expected = WavLMAttention(8, 2)._relative_positions_bucket(torch.from_numpy(offsets))
    np.testing.assert_array_equal(wavlm._buckets(offsets, wavlm.WavLmConfig()), expected)


@pytest.mark.parametrize(
    ("kind", "mels"), [("WhisperModel", 80), ("WhisperForConditionalGeneration", 128)]
)
def test_whisper_matches_on_odd_and_even_lengths(random_model, tmp_path, kind, mels):
    random_model(kind, WHISPER_SIZES, num_mel_bins=mels).save_pretrained(tmp_path)
    errors = parity.compare(str(tmp_path), [babble(0, 0.53), babble(1, 0.401)])
    assert {"0", "1", "last"} <= errors.keys()
    assert np.max(list(errors.values())) < 2e-5, parity.report(errors)


@pytest.mark.parametrize(
    ("kind", "sizes", "freeze"),
    [("WhisperModel", WHISPER_SIZES, "front"), ("WavLMModel", SIZES, "front")],
)
def test_the_other_encoders_train_and_predict(
    random_model, tiny_recipe, tmp_path, quick_compiles, kind, sizes, freeze
):
    random_model(kind, sizes).save_pretrained(tmp_path / "encoder")
    keys = [f"encoder={tmp_path / 'encoder'}", f"model.freeze={freeze}", "model.depth=0.5"]
    assert (
        recipes.train(tiny_recipe, tmp_path / "run", *keys, "model.remat=true", fold=1)["ua"] > 0.9
    )
    predict, clip = Recognizer.load(tmp_path / "run/fold-1").predict, recipes.utterance("sad")
    loud, quiet = (predict(gain * clip, 16_000) for gain in (1, 0.03))
    assert loud.label == "sad"
    assert quiet.probabilities == pytest.approx(loud.probabilities, abs=1e-3)
    export(tmp_path / "run/fold-1", tmp_path / "model")
    assert_the_program_agrees(tmp_path / "model", Recognizer.load(tmp_path / "run/fold-1"))


def test_the_tests_own_checkpoint_is_one_that_transformers_reads_whole(tmp_path):
    import transformers

    write_tiny_checkpoint(tmp_path, **LARGE_STYLE)
    _, notes = transformers.AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(notes.values())


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])
@pytest.mark.parametrize("spelling", ["weight_g", "original0"])
@pytest.mark.parametrize("kind", ["HubertModel", "Wav2Vec2ForPreTraining"])
def test_a_pickle_gives_what_safetensors_gives(
    torch, random_model, tmp_path, kind, spelling, zipped
):
    model = random_model(kind)
    model.save_pretrained(tmp_path / "safe")
    model.config.save_pretrained(tmp_path / "pickled")
    state = model.state_dict()
    if spelling == "weight_g":
        for new, old in (("original0", "weight_g"), ("original1", "weight_v")):
            (name,) = [name for name in state if name.endswith(new)]
            state[name.replace(f"parametrizations.weight.{new}", old)] = state.pop(name)
    assert any(name.endswith(spelling) for name in state)
    torch.save(state, tmp_path / "pickled/pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    assert_same_parameters(tmp_path / "pickled", tmp_path / "safe")


def test_bfloat16_shards_that_transformers_wrote(torch, random_model, tmp_path):
    model = random_model("HubertModel").to(torch.bfloat16)
    model.save_pretrained(tmp_path / "shards", max_shard_size="8KB")
    model.float().save_pretrained(tmp_path / "whole")
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 1
    assert_same_parameters(tmp_path / "shards", tmp_path / "whole")


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])
def test_views_and_types_in_a_pickle(torch, tmp_path, zipped):
    base = torch.arange(24.0).reshape(4, 6)
    state = {"whole": base, "turned": base.T, "part": base[1:, 2::2], "scalar": base[2, 3]}
    state |= {"parameter": torch.nn.Parameter(base + 1), "empty": torch.zeros(0, 3)}
    # Old checkpoints of transformers hold such a table of positions.
    state |= {"expanded": torch.arange(5).expand(1, -1)}
    for dtype in (torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.bool):
        state[str(dtype)] = base.to(dtype)
    torch.save(state, tmp_path / "state.bin", _use_new_zipfile_serialization=zipped)

    tensors = read_torch_file(tmp_path / "state.bin")
    assert tensors.keys() == state.keys()
    for name, tensor in state.items():
        assert f"torch.{tensors[name].dtype}" == str(tensor.dtype)
        expected = tensor.detach().double().numpy()
        np.testing.assert_array_equal(tensors[name].astype(float), expected, strict=True)


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])
def test_a_whole_pickled_model_and_a_cut_file_are_refused(torch, random_model, tmp_path, zipped):
    model, path = random_model("HubertModel"), tmp_path / "pytorch_model.bin"
    model.config.save_pretrained(tmp_path)
    torch.save(torch.nn.Linear(2, 2), path, _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match=r"would run torch\.nn"):
        load_encoder(tmp_path)

    torch.save(model.state_dict(), path, _use_new_zipfile_serialization=zipped)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"pytorch_model\.bin: .*cut short"):
        load_encoder(tmp_path)


def test_loading_a_pickle_imports_neither_torch_nor_transformers(torch, random_model, tmp_path):
    model = random_model("HubertModel")
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    program = (
        "import sys, serjax; serjax.load_encoder(sys.argv[1]); "
        "assert not {'torch', 'transformers'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


def test_the_command_passes_a_right_encoder_and_fails_a_wrong_one(tmp_path, capsys, monkeypatch):
    folder = write_tiny_checkpoint(tmp_path / "right")
    clip = save(tmp_path / "clip.wav", babble(0, rate=8000), 8000)
    assert parity.main([str(folder), str(clip)]) == 0
    assert "Passed" in capsys.readouterr().out

    wrong = write_tiny_checkpoint(tmp_path / "wrong", layer_norm_eps=1e-3)
    monkeypatch.setattr(parity, "load_encoder", lambda name: load_encoder(wrong))
    assert parity.main([str(folder)]) == 1
    assert "FAILED" in capsys.readouterr().out

    (wrong / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(SystemExit, match="2"):
        parity.main([str(wrong)])
    assert "its model type is bert" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "states"), [("facebook/wav2vec2-base-960h", 14), ("openai/whisper-tiny", 5)]
)
def test_published_weights_on_real_speech(real_data, name, states):
    audio, rate = read_audio(real_data / "ravdess/Actor_07/03-01-03-01-02-01-07.flac")
    errors = parity.compare(name, [resample(audio[0], rate, 16_000)])
    assert len(errors) >= states
    assert all(row.passed for row in errors.values()), parity.report(errors)


def test_transcripts_are_those_of_transformers(real_data, torch):
    import transformers

    processor = transformers.Wav2Vec2Processor.from_pretrained(WAV2VEC2)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(WAV2VEC2).eval()
    paths = sorted(real_data.glob("ravdess/*/*.flac"))[::240]
    paths += sorted(real_data.glob("crema-d/*.opus"))[::1100]
    clips, expected = [resample(*read_audio(path), 16_000)[0] for path in paths], []
    for clip in clips:
        with torch.inference_mode():
            logits = model(**processor(clip, sampling_rate=16_000, return_tensors="pt")).logits
        expected += processor.batch_decode(logits.argmax(-1))
    assert Transcriber(WAV2VEC2).each(clips) == [" ".join(text.split()) for text in expected]
    assert "BY THE DOOR" in expected[0]
