-- Views that count everything once, however the exports of one recording overlap.

-- An export that reaches further has all that an earlier one has from its first segment on. So each
-- export counts only up to the first segment of any such later one, and the latest counts whole.
-- Trends come from the latest that is at least half as long as the one before it.
CREATE OR REPLACE TEMPORARY VIEW exports AS
SELECT *,
       coalesce(host, recording_id) AS host_name, -- since a redacted trace has none
       min(first_segment) OVER later AS counts_before,
       count(*) OVER later = 0 AS is_latest,
       is_long AND count(CASE WHEN is_long THEN 1 END) OVER later = 0 AS gives_trends,
       greatest(least(to_ns, min(from_ns) OVER later) - from_ns - missing_ns, 0) / 1e9 AS seconds
FROM (SELECT *,
             2 * (to_ns - from_ns) >= lead(to_ns - from_ns, 1, 0) OVER (
                 PARTITION BY recording_id
                 ORDER BY last_segment DESC, to_ns DESC, first_segment) AS is_long
      FROM recordings) AS measured
WINDOW later AS (PARTITION BY recording_id
                 ORDER BY last_segment DESC, to_ns DESC, first_segment
                 ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING);

-- A row without a segment is of what was still live, and so comes only from the latest export.
CREATE OR REPLACE TEMPORARY VIEW fleet_findings AS
SELECT findings.*, host_name AS host, labels, to_time, is_latest
FROM findings JOIN exports ON findings.export_id = exports.export_id
WHERE is_latest OR segment < counts_before;

CREATE OR REPLACE TEMPORARY VIEW fleet_growth AS
SELECT findings.*, host_name AS host, labels, to_time
FROM findings JOIN exports ON findings.export_id = exports.export_id
WHERE gives_trends AND trend = 'growing';

CREATE OR REPLACE TEMPORARY VIEW fleet_costs AS
SELECT costs.*, host_name AS host, labels
FROM costs JOIN exports ON costs.export_id = exports.export_id
WHERE is_latest OR segment < counts_before;

CREATE OR REPLACE TEMPORARY VIEW fleet_blocks AS
SELECT blocks.*, host_name AS host, labels
FROM blocks JOIN exports ON blocks.export_id = exports.export_id
WHERE is_latest OR segment < counts_before;
