/** What a step can add to the trace of a request that was sampled. */
export interface StepTrace {
  /** Starts a span for a call to the ledger. `operation` is a fixed word, such as `claim`. */
  ledger(operation: string): LedgerSpan;
}

export interface LedgerSpan {
  /** `reason` is that of a refusal. */
  end(result: { readonly reason?: string; readonly claims?: readonly string[] }): void;
}
