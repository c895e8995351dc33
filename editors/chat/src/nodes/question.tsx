import { MessageCircleQuestionMark } from "lucide";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Markdown } from "../markdown/markdown";
import type { Answer, NodeOf, Question } from "../protocol";
import { Icon } from "../ui/buttons";
import { useChat, useSession } from "../ui/context";

function Field({ question, index }: { question: Question; index: number }): VNode {
  const { header, options = [], multiSelect } = question;
  return (
    <fieldset class="stack" aria-label={question.question}>
      <header>
        <Icon icon={MessageCircleQuestionMark} />
        <strong>{header ?? "Question"}</strong>
      </header>
      <Markdown text={question.question} />
      {options.map(({ label, description }) => (
        <label class="option">
          <input
            type={multiSelect ? "checkbox" : "radio"}
            name={`selected-${index}`}
            value={label}
          />
          <span>
            {label} {description && <span class="muted">{description}</span>}
          </span>
        </label>
      ))}
      <input
        name={`custom-${index}`}
        autoComplete="off"
        aria-label="Your own answer"
        placeholder={options.length > 0 ? "Or type your own answer" : "Type your answer"}
      />
    </fieldset>
  );
}

function answersOf(form: HTMLFormElement, questions: Question[]): Answer[] {
  const fields = new FormData(form);
  const values = (name: string): string[] =>
    fields.getAll(name).filter((value) => typeof value === "string");
  return questions.map(({ id }, index) => ({
    id,
    selected: values(`selected-${index}`),
    custom: values(`custom-${index}`)[0]?.trim() || undefined,
  }));
}

function summary(answer: Answer | undefined): string {
  return [...(answer?.selected ?? []), answer?.custom].filter(Boolean).join(", ");
}

function Pending({ node }: { node: NodeOf<"question"> }): VNode {
  const chat = useChat();
  const session = useSession();
  const form = useRef<HTMLFormElement>(null);
  const { questionId, questions } = node.data;
  useLayoutEffect(() => {
    // After the composer, which takes the focus when both appear at once.
    queueMicrotask(() => {
      const typing =
        !session.draft.isEmpty.value || document.activeElement instanceof HTMLInputElement;
      if (document.hasFocus() && !typing) form.current?.querySelector("input")?.focus();
    });
  }, [session]);

  const reply = (answers: Answer[]): void => {
    chat.attempt(
      chat.request("dsh/question/answer", { sessionId: session.id, questionId, answers }),
    );
    chat.focusComposer();
  };
  const submit = (event: Event): void => {
    event.preventDefault();
    if (!form.current) return;
    const answers = answersOf(form.current, questions);
    const unanswered = answers.findIndex((answer) => summary(answer) === "");
    if (unanswered < 0) reply(answers);
    else form.current.querySelectorAll("fieldset")[unanswered]?.querySelector("input")?.focus();
  };
  return (
    <form
      ref={form}
      class="card padded asking stack"
      aria-label="Questions from dsh"
      onSubmit={submit}
    >
      {questions.map((question, index) => (
        <Field question={question} index={index} />
      ))}
      <div class="buttons">
        <button type="submit" class="primary">
          Answer
        </button>
        <button type="button" onClick={() => reply([])}>
          Dismiss
        </button>
      </div>
    </form>
  );
}

export function Questions({ node }: { node: NodeOf<"question"> }): VNode {
  const { questions, answers } = node.data;
  if (!answers) return <Pending node={node} />;
  return (
    <section class="card padded stack" aria-label="Answered questions">
      {questions.map(({ id, question }) => (
        <div>
          <div class="muted">
            <Markdown text={question} />
          </div>
          <p class="plain">
            {summary(answers.find((answer) => answer.id === id)) || "Not answered"}
          </p>
        </div>
      ))}
    </section>
  );
}
