import asyncio

from loopwarden.gateway.inbound.cohort import Cohort


async def test_requests_that_arrive_together_take_each_stage_together_though_one_leaves():
    cohort, done = Cohort(), []

    async def request(name):
        await cohort.join()
        for stage in "123":
            done.append(stage + name)
            if done[-1] == "2b":
                asyncio.current_task().cancel()
            await cohort.keep_step()

    await asyncio.gather(*map(request, "abc"), return_exceptions=True)
    assert done == ["1a", "1b", "1c", "2a", "2b", "2c", "3a", "3c"]
    assert list(cohort.keep_step().__await__()) == []  # A lone request never yields.
