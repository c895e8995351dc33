import type { VNode } from "preact";
import { useSession } from "./context";

const NEARLY_FULL = 0.85;

function tokens(count: number): string {
  if (count < 1000) return String(count);
  return count < 999_950 ? `${(count / 1e3).toFixed(1)}k` : `${(count / 1e6).toFixed(1)}M`;
}

function percent(share: number): string {
  return `${Math.round(share * 100)}%`;
}

/** Context, tokens, cache hits and cost: a ring and a short line, with the rest on hover or focus. */
export function MeterView(): VNode | null {
  const { meter } = useSession().state.value;
  if (!meter) return null;
  const { usage, contextTokens, contextWindow, costUsd } = meter;
  const { inputTokens = 0, cacheReadTokens = 0, cacheWriteTokens = 0, outputTokens = 0 } = usage;
  const input = inputTokens + cacheReadTokens + cacheWriteTokens;
  if (input + outputTokens === 0) return null;
  const share = contextWindow ? Math.min(1, contextTokens / contextWindow) : undefined;
  const cost = costUsd == null ? undefined : `$${costUsd.toFixed(costUsd < 0.1 ? 4 : 2)}`;
  const rows = [
    ["Context", tokens(contextTokens) + (contextWindow ? ` of ${tokens(contextWindow)}` : "")],
    ["Input tokens", tokens(input)],
    ["Cache hits", percent(cacheReadTokens / Math.max(1, input))],
    ["Output tokens", tokens(outputTokens)],
    ["Cost", cost ?? "unknown"],
  ];
  return (
    <div
      class={share && share > NEARLY_FULL ? "meter full" : "meter"}
      role="group"
      aria-label="Usage"
      tabIndex={0}
    >
      {share !== undefined && (
        <svg class="icon" viewBox="0 0 24 24" aria-hidden>
          <circle cx="12" cy="12" r="9" opacity="0.3" />
          <circle
            cx="12"
            cy="12"
            r="9"
            pathLength={1}
            stroke-dasharray={`${share} 1`}
            transform="rotate(-90 12 12)"
          />
        </svg>
      )}
      {tokens(contextTokens)}
      {cost && ` · ${cost}`}
      <dl class="popup">
        {rows.map(([name, value]) => (
          <>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </>
        ))}
      </dl>
    </div>
  );
}
