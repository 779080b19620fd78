"""Uses the server at the URL in the first argument through redis-py."""

import asyncio
import sys

import redis
import redis.asyncio

url = sys.argv[1]
client = redis.from_url(url)

assert client.ping()
assert client.info()["redis_mode"] == "standalone"
assert client.execute_command("CL.THROTTLE", "user123", 15, 30, 60) == [0, 16, 15, -1, 2]
assert client.delete("user123") == 1

*answer, receipt = client.execute_command("RW.CHECK", "api", "alice", 4, "WITHRECEIPT")
assert answer == [1, 10, 6, 0, 3600000], answer
assert client.execute_command("RW.REFUND", receipt) == 4
assert client.execute_command("RW.CHECK", "api", "alice", 11, "WITHRECEIPT") == [0, 10, 10, -1, 0, None]

try:
    client.execute_command("RW.CHECK", "nope", "alice")
    sys.exit("an unknown rule was accepted")
except redis.ResponseError as error:
    assert "unknown rule" in str(error), error

# It sends a whole pipeline before it reads, inside MULTI unless told not to.
for key, pipeline in [("bob", client.pipeline()), ("carol", client.pipeline(transaction=False))]:
    for _ in range(10_000):
        pipeline.execute_command("RW.CHECK", "bulk", key)
    assert [reply[2] for reply in pipeline.execute()] == list(range(999_999, 989_999, -1))

assert redis.from_url(url + "/3", protocol=2, client_name="worker").execute_command("RW.PEEK", "api", "alice")[2] == 10


async def race():
    async with redis.asyncio.from_url(url) as shared:
        return await asyncio.gather(*(shared.execute_command("RW.CHECK", "api", "dave") for _ in range(30)))


assert sum(reply[0] for reply in asyncio.run(race())) == 10
print("ok")
