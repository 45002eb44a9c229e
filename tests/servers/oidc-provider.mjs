// Sets up the package oidc-provider for one client, with its own pages for signing in and consent.
// It takes any password. An account's claims are read from accounts.json at each sign-in.
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [modules, port] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${modules}/`).resolve("oidc-provider"));
const read = (name) => JSON.parse(readFileSync(name, "utf8"));
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [read("client.json")],
  jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: "only" }] },
  cookies: { keys: ["for the tests"] },
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, ...read("accounts.json")[sub] }),
  }),
});
// Its pages would fetch a font from the internet.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import .*?\);/g, "");
});
provider.listen(Number(port), "127.0.0.1");
