import os
import platform

import cirq
import numpy as np
import pytest
from reference import python

import tfq_qcnn as qc
from tfq_qcnn import onednn

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="oneDNN is for x86")


def test_importing_the_package_turns_onednn_on_unless_the_user_chose(tmp_path, monkeypatch):
    monkeypatch.delenv(onednn.VARIABLE, raising=False)
    code = f"import os, tfq_qcnn; print(os.environ[{onednn.VARIABLE!r}])"
    assert python(code, tmp_path) == "1\n"
    assert python(code, tmp_path, **{onednn.VARIABLE: "0"}) == "0\n"


@pytest.mark.parametrize(("flags", "notices"), [("avx2 fma", 1), ("avx2 avx512_vnni", 0)])
def test_who_imported_tensorflow_first_is_told_once(flags, notices, tmp_path, monkeypatch, caplog):
    layer = qc.PQC(cirq.Circuit(cirq.CZ(*cirq.LineQubit.range(2))), cirq.Z(cirq.LineQubit(0)))
    monkeypatch.delenv(onednn.VARIABLE, raising=False)
    monkeypatch.setattr(onednn, "_CPU_INFO", tmp_path / "cpuinfo")
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    onednn.turn_on()
    assert onednn.VARIABLE not in os.environ
    onednn.advise.cache_clear()
    layer(np.ones((8, 4)))
    assert not caplog.text
    for size in (2**15, 2**16):
        layer.changed()(np.ones((size, 4)))
    assert caplog.text.count("before tensorflow") == notices


def test_without_onednn_memory_is_pooled_unless_the_user_chose(monkeypatch):
    pool = "TF_CPU_ALLOCATOR_USE_BFC"
    for given, expected in (({}, "1"), ({pool: "0"}, "0"), ({onednn.VARIABLE: "1"}, None)):
        monkeypatch.setattr(os, "environ", dict(given))
        onednn.pool_memory()
        assert os.environ.get(pool) == expected
