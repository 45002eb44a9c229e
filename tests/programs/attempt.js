// As attempt.c, from Node's main thread and its pool.
const fs = require("node:fs/promises");
const net = require("node:net");
const { execFileSync } = require("node:child_process");

const acts = {
  exec: async (target) => execFileSync("/bin/rm", [target], { stdio: "ignore" }),
  connect: (target) =>
    new Promise((resolve, reject) => {
      const socket = net.connect(Number(target), "127.0.0.1", () => resolve(socket.destroy()));
      socket.on("error", reject);
    }),
  write: (target) => fs.writeFile(target, "changed"),
  delete: (target) => fs.unlink(target),
  read: (target) => fs.readFile(target),
};

async function main([name, ...rounds]) {
  for (let round = 0; round < rounds.length; round += 2) {
    for (let i = 0; i < Number(rounds[round]); i++) {
      console.log(await acts[name](rounds[round + 1]).then(() => "ok", (error) => error.code));
    }
  }
}

main(process.argv.slice(2));
