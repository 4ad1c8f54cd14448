/** Ignores the second click of a double click, which would land on whatever the first has put under the pointer. */
export const firstClick =
  (act: () => void) =>
  ({ detail }: MouseEvent): void => {
    if (detail <= 1) act();
  };
