import { type Context, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Chat } from "../state/chat";
import type { Session } from "../state/session";

export const ChatContext = createContext<Chat | undefined>(undefined);
export const SessionContext = createContext<Session | undefined>(undefined);

function useProvided<T>(context: Context<T | undefined>): T {
  const value = useContext(context);
  if (value === undefined) throw new Error("A component was drawn outside its provider.");
  return value;
}

export const useChat = (): Chat => useProvided(ChatContext);
export const useSession = (): Session => useProvided(SessionContext);
