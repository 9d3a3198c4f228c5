"""A Faust agent as its documentation would have it, with one HINCRBY per event. At least once."""

import os

import faust
import msgspec
import redis.asyncio

app = faust.App(
    os.environ["GROUP"], broker=f"kafka://{os.environ['BROKER']}", web_enabled=False, topic_disable_leader=True
)
events = app.topic(os.environ["TOPIC"], value_serializer="raw", key_serializer="raw")


@app.agent(events)
async def count(stream):
    client = redis.asyncio.from_url(os.environ["REDIS"], protocol=2)
    async for number, value in stream.enumerate(1):
        event = msgspec.json.decode(value)
        await client.hincrby(event["type"], event["ad_id"], 1)
        if number % 500 == 0:
            await client.set("counted", number)


if __name__ == "__main__":
    app.main()
