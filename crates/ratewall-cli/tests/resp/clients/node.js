// Uses the server at the URL in the first argument through the client named in the second.

import assert from "node:assert/strict";

import Redis from "ioredis";
import { createClient } from "redis";

/** @typedef {{ send(...words: string[]): Promise<any>, multi(commands: string[][]): Promise<any[]>, quit(): Promise<unknown> }} Client */

/** @type {Record<string, (url: string) => Promise<Client>>} */
const clients = {
  async "node-redis"(url) {
    const client = await createClient({ url }).connect();
    return {
      send: (...words) => client.sendCommand(words),
      multi: (commands) => commands.reduce((multi, words) => multi.addCommand(words), client.multi()).exec(),
      quit: () => client.close(),
    };
  },
  async ioredis(url) {
    const client = new Redis(url);
    return {
      send: (...words) => client.call(...words),
      multi: async (commands) => {
        const results = await client.multi(commands.map((words) => ["call", ...words])).exec();
        return results.map(([, reply]) => reply);
      },
      quit: () => client.quit(),
    };
  },
};

const [url, name] = process.argv.slice(2);
const { send, multi, quit } = await clients[name](url);

assert.deepEqual(await send("CL.THROTTLE", "user123", "15", "30", "60"), [0, 16, 15, -1, 2]);
assert.equal(await send("DEL", "user123"), 1);

const reply = await send("RW.CHECK", "api", "alice", "4", "WITHRECEIPT");
assert.deepEqual(reply.slice(0, 5), [1, 10, 6, 0, 3600000]);
assert.equal(await send("RW.REFUND", reply[5]), 4);
assert.deepEqual(await send("RW.CHECK", "api", "alice", "11", "WITHRECEIPT"), [0, 10, 10, -1, 0, null]);
await assert.rejects(send("RW.CHECK", "nope", "alice"), /unknown rule/);

const replies = await Promise.all(Array.from({ length: 10_000 }, () => send("RW.CHECK", "bulk", "bob")));
replies.forEach(([, , remaining], index) => assert.equal(remaining, 999_999 - index));

const check = ["RW.CHECK", "api", "carol", "6"];
assert.deepEqual((await multi([check, check])).map(([allowed]) => allowed), [1, 0]);

await quit();
console.log("ok");
