"""`x` on the Bench tab."""

import ast

from tests.tui.test_reruns import finished


async def test_x_writes_the_module_and_never_over_a_file(watch, prof, tmp_path):
    path = tmp_path / "fused.py"
    async with watch(prof) as user:
        await user.press("B", "d")
        await user.answer("compile")
        await user.press("x")
        await user.answer(str(path))
        await finished(user)
        assert "default kernels" in user.toasts
        text = path.read_text()
        for name, problem in ((path, "overwrites nothing"), (tmp_path / "a.csv", "no results yet")):
            await user.press("x")
            await user.answer(str(name))
            await user.sees(problem)
            await user.press("escape")
    assert ast.get_docstring(ast.parse(text)).startswith("add_rmsnorm") and path.read_text() == text
