import json

from textual.geometry import Offset

from optui.output.glyphs import to_ascii
from tests.build import age, torch_npu_capture
from tests.links.matrices import mesh


def place_of(user, text):
    return next(Offset(row.index(text), y) for y, row in enumerate(user.text.splitlines()) if text in row)


async def test_the_heat_map_names_the_slow_pair_and_its_transport(watch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with watch(age(mesh(tmp_path / "prof", slow={(3, 0)}, per_server=2))) as user:
        await user.sees("MatMulV3", "N links")
        await user.press("N")
        await user.sees("The link from rank 3 to rank 0 over RDMA is slow", "1.2 GB/s!", "3 → 0 over RDMA")
        corner = user.pane.query_one("#links-map").region.offset
        await user.pilot.click("#links-map", offset=place_of(user, "20.0 GB/s") - corner)
        await user.sees("0 → 1 over HCCS")
        await user.press("m")
        assert "190.7 MiB!" in user.text
        await user.press("m", "m")
        assert "RDMA!" in user.text
        await user.press("S")
        await user.answer("Step 2")
        await user.sees("loses 60.00 ms")
        await user.press("x")
        await user.answer("links.json")
        await user.until(lambda: "Saved" in user.toasts)
        await user.press("N")
        assert user.pane.ID == "operators"
    assert json.loads((tmp_path / "links.json").read_text())["rows"][0]["verdict"] == "slow"


async def test_many_ranks_fit_80_by_24_in_ascii_around_the_current_link(watch, tmp_path):
    prof = mesh(tmp_path / "prof", ranks=40, slow={(39, 38)})
    for tasks in prof.glob("*/*/kernel_details.csv"):
        tasks.unlink()
    async with watch(age(prof), (80, 24)) as user:
        await user.sees("The link from rank 39 to rank 38 over HCCS is slow", "no tasks")
        (row,) = [row for row in user.text.splitlines() if "▸!" in row]
        assert row.split()[1] == "39"
        assert "?" not in to_ascii(user.text).replace("? help", "")
        await user.press("down")
        assert "!!" not in user.text
        await user.press("enter")
        assert "allreduce" in user.text


async def test_a_capture_without_links_names_the_option(watch, tmp_path):
    async with watch(age(torch_npu_capture(tmp_path))) as user:
        await user.sees("MatMulV3")
        assert "N links" not in user.text
        await user.press("N", "m", "enter", "y")
        await user.sees("No links to show", "ProfilerLevel.Level1")
