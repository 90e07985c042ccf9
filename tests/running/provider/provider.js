// A real OpenID Connect provider on loopback, with one client and one person. Usage: provider.js PORT REDIRECT_URI
import { createServer } from "node:http";
import Provider from "oidc-provider";

const [port, redirect] = process.argv.slice(2);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "queuesight", client_secret: "secret", redirect_uris: [redirect] }],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  cookies: { keys: ["for tests"] },
  features: { devInteractions: { enabled: false } }, // its pages load fonts from the internet
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: ["speech", "robotics"] }),
  }),
});
const handle = provider.callback();

createServer(async (request, response) => {
  if (request.url === "/favicon.ico") return response.end();
  if (!request.url.startsWith("/interaction/")) return handle(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end("<form method=post><button>Sign in as grace</button></form>");
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "grace", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId: "grace" }, consent: { grantId: await grant.save() } });
}).listen(port, "127.0.0.1");
