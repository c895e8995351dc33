import { KeyRound } from "lucide";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "./buttons";
import { useChat } from "./context";

/** Asks for an API key and hands it to the server. The chat keeps no copy. */
export function KeyForm(): VNode {
  const chat = useChat();
  const routes = chat.keyRoutes.value;
  const [index, setIndex] = useState(0);
  const [key, setKey] = useState("");
  const route = routes[index];
  const close = (): void => {
    chat.keyRoutes.value = [];
    chat.focusComposer();
  };
  const submit = (event: Event): void => {
    event.preventDefault();
    if (!route?.credential) return;
    chat.attempt(
      chat
        .request("dsh/credentials/set", { name: route.credential, value: key.trim() })
        .then(close),
    );
  };
  return (
    <form class="card padded asking stack" aria-label="Connect a model" onSubmit={submit}>
      <header>
        <Icon icon={KeyRound} />
        <strong>Connect a model</strong>
      </header>
      {routes.length > 1 && (
        <select
          aria-label="Provider"
          onChange={(event) => setIndex(event.currentTarget.selectedIndex)}
        >
          {routes.map(({ label }) => (
            <option>{label}</option>
          ))}
        </select>
      )}
      <input
        type="password"
        required
        autoComplete="off"
        aria-label="API key"
        placeholder={`${route?.label ?? ""} API key`}
        value={key}
        onInput={(event) => setKey(event.currentTarget.value)}
      />
      <p class="muted">
        dsh keeps it in a file that only you can read, and sends it only to this provider. A local
        model needs no key: send <code>/model</code> to choose one.
      </p>
      <div class="buttons">
        <button type="submit" class="primary">
          Save key
        </button>
        <button type="button" onClick={close}>
          Not now
        </button>
      </div>
    </form>
  );
}
