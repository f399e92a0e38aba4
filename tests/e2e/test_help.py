"""--help: the summary, the list of options, and the manual that the binary carries."""

import re
import struct

import pytest

from harness import MUSTER, ROOT

pytestmark = pytest.mark.direct
LAYERS = re.search(r"^LAYERS := (.*)", (ROOT / "Makefile").read_text(), re.M)[1].split()
PAGES = {
    page.stem.partition("-")[2] or "manual": page.read_text()
    for page in ROOT.glob("man/*.[1-8]")
}


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", text))


def known_options(local):
    rows = re.findall(r"^  (-[^ ,\n]+(?:, [^ ,\n]+)*)", local.muster("--help", "all").out, re.M)
    return options_in(" ".join(rows))


def sent_image():
    """The binary up to the end of its last segment, as transport/bootstrap/image.c sends it."""
    data = MUSTER.read_bytes()
    start, size, count = struct.unpack_from("<32xQ14xHH", data)
    ends = [sum(struct.unpack_from("<8xQ16xQ", data, start + i * size)) for i in range(count)]
    return data[: max(ends)]


def product_strings():
    """The C string literals of muster. The binary will not do, as gcc breaks some up."""
    files = [path for layer in LAYERS for path in ROOT.glob(f"{layer}/**/*.c")]
    source = re.sub(r'"\s*\n\s*"', "", "\n".join(path.read_text() for path in files))
    return "\n".join(re.findall(r'"((?:[^"\\\n]|\\.)*)"', source))


def test_the_summary_fits_a_screen_and_lists_every_page(local):
    run = local.muster("--help")
    assert len(run.lines) <= 50 and max(map(len, run.lines)) <= 80
    assert {"--oversubscribe", "--allow-run-as-root"} < options_in(run.out) < known_options(local)
    listed = dict(re.findall(r"^  (\S+) +(.*)", run.out.split("--help TOPIC")[1], re.M))
    assert set(listed) == {"all", "diagnostics", *PAGES}
    assert f".Nd {listed['ssh']}" in PAGES["ssh"]


def test_each_topic_is_its_whole_page_as_plain_text(local):
    for topic, source in PAGES.items():
        text = local.muster("--help", topic).out
        assert re.fullmatch(r"[ -~\n]+", text), topic
        headings = re.findall(r"^\.Sh (.*)", source.replace('"', ""), re.M)
        assert re.findall(r"^\S.*", text, re.M) == headings


def test_the_options_refer_to_topics_that_exist(local):
    topics = re.findall(r"see muster --help (\w+)", local.muster("--help", "all").out)
    assert len(topics) > 10 and set(topics) <= set(PAGES)


def test_a_page_a_section_or_an_option_may_be_asked_for(local):
    page = local.muster("--help", "ship").out
    assert page == local.muster("--help=ship").out == local.muster("-h", "muster-ship").out
    section = local.muster("--help", "exit-status").out
    assert re.findall(r"^\S.*", section, re.M) == ["EXIT STATUS"] and "255" in section
    for option, topic in ("--ship", "ship"), ("map-by", "mapping"):
        heading, row, *_ = local.muster("--help", option).lines
        assert f"--help {topic}" in heading and option in row
    local.muster("--help", "nonsense", status=2).said("nonsense", "all", *PAGES)
    local.muster("--help", "--nonsense", status=2).said("no option --nonsense")


def test_a_reader_that_leaves_causes_no_noise(local):
    assert local.run("sh", "-c", '{ sleep 0.1; "$0" --help manual; } | true', MUSTER).err == ""


@pytest.mark.unsanitized
def test_the_manual_outlasts_strip_and_is_not_sent(local, scratch):
    local.run("strip", "-o", "stripped", MUSTER)
    assert "muster-ssh" in local.run(scratch / "stripped", "--help", "ssh").out
    assert b"\nSEE ALSO\n" not in sent_image()
    local.run("strip", "--remove-section=.muster.manual", "stripped")
    local.run(scratch / "stripped", "--help", "ssh", status=2).said("has no manual")
    assert "--hostfile" in local.run(scratch / "stripped", "--help").out


def test_the_diagnostics_quote_real_messages_and_options(local):
    """muster's own words are quoted with Dq or Do, and other programs' with Qq or Qo."""
    section = re.search(r"^\.Sh DIAGNOSTICS\n(.*?)^\.Sh ", PAGES["manual"], re.M | re.S)[1]
    messages, strings = re.findall(r'\bD[oq] "(.*?)"', section), product_strings()
    assert len(messages) > 20
    assert [message for message in messages if message not in strings] == []
    ours = re.sub(r"^\.(Bl|Ql ssh) .*", "", section, flags=re.M).replace("Fl ", " -")
    assert options_in(ours) <= known_options(local)
    assert local.muster("--help", "diagnostics").lines[0] == "DIAGNOSTICS"
