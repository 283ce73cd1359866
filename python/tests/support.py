"""The samples, and the command line whose answers the package must give."""

import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "samples"
BUILDS = Path(os.environ.get("HVTRACE_BUILDS", ROOT / "target/debug"))
XEN = SAMPLES / "faults/xen-noisy.hvt"
KVM = SAMPLES / "faults/kvm-noisy.hvt"
XENTRACE = SAMPLES / "xen/noisy-neighbour.xentrace.zst"


def run(*words, **more):
    command = [BUILDS / "hvtrace", *map(str, words)]
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, **more
    ).stdout


def flags(keywords):
    named = {
        "from" if name == "since" else name: value for name, value in keywords.items()
    }
    return [f"--{name.replace('_', '-')}={value}" for name, value in named.items()]


def answer(command, *files, **keywords):
    return json.loads(run(command, *files, "--json", *flags(keywords)))


def lines(file, **keywords):
    """Each event and loss."""
    text = run("convert", file, "--to=jsonl", "-o-", *flags(keywords))
    return [json.loads(line) for line in text.splitlines()]


def record_with_losses(file):
    """A real recording, in the producer's own encoding, whose buffers are far too small."""
    producer = [BUILDS / "examples/flood", "events=100000", "threads=2", "rate=1000000"]
    starved = ["--policy=discard", "--producer-buffers=2", "--flush=20ms"]
    small = {"HVTRACE_DIR": str(file.parent), "HVTRACE_CHUNK_BYTES": "1024"}
    run("record", "-o", file, *starved, "--", *producer, env=os.environ | small)
    assert answer("info", file)["lost"] > 0


def damage(source, target, share=0.5):
    """Copies a .hvt file, and spoils the body of the chunk so far through it."""
    data = bytearray(source.read_bytes())
    chunks, offset = [], 16
    while offset < len(data):
        if data[offset + 4] == 3:
            chunks.append(offset)
        offset += 64 + int.from_bytes(data[offset + 8 : offset + 12], "little")
    data[chunks[int(len(chunks) * share)] + 70] ^= 1
    target.write_bytes(data)
    return target


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
