import asyncio

import aiohttp

from dubito.workers.process import Worker

FAILING_APP = """
def create():
    async def app(scope, receive, send):
        raise ValueError((await receive())["body"])

    return app
"""


async def test_a_failure_is_logged_without_its_message(tmp_path, monkeypatch, capfd):
    await asyncio.to_thread((tmp_path / "failing.py").write_text, FAILING_APP)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    worker = Worker("The app", "failing:create")
    await worker.start()
    try:
        async with aiohttp.request("POST", f"{await worker.url()}/", data="Zorbax") as reply:
            assert reply.status == 500
    finally:
        await worker.close()
    logged = capfd.readouterr().err
    assert ("ValueError" in logged, "failing.py" in logged, "Zorbax" in logged) == (True, True, False)
