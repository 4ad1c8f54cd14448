export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** What 19 fair draws in 20 give those who have this share of the places. */
export const fairShare = (share, units) =>
  `${percent(share)} ± ${percent(1.96 * Math.sqrt((share * (1 - share)) / units))}`;
