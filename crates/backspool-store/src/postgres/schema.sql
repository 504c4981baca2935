-- `{schema}` stands for the quoted name. A row's key starts with a byte for its table.
CREATE TABLE {schema}.rows (
    key bytea PRIMARY KEY,
    stamp bigint NOT NULL,
    -- The whole key, if it is too long for an index. `key` is then its start and its hash.
    whole bytea,
    value bytea NOT NULL
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.05);
CREATE TABLE {schema}.packs (name text PRIMARY KEY, bytes bytea NOT NULL);
CREATE TABLE {schema}.holds (name text PRIMARY KEY, holder bigint NOT NULL, renewed timestamptz NOT NULL);
CREATE TABLE {schema}.format (number integer NOT NULL);
INSERT INTO {schema}.format VALUES ({format});

-- They are compressed already, and part of a value that is stored plain is read without the rest.
ALTER TABLE {schema}.rows ALTER value SET STORAGE EXTERNAL;
ALTER TABLE {schema}.packs ALTER bytes SET STORAGE EXTERNAL;

-- A function keeps its plans, even behind a pooler. They are made while the table is small, so any
-- but the index's are ruled out. Being stable, it sees one snapshot.
CREATE FUNCTION {schema}.read(lows bytea[], highs bytea[], starts bytea[], ends bytea[], limits bigint[])
RETURNS TABLE (scan integer, key bytea, stamp bigint, value bytea)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan
AS $read$
DECLARE
    s record;
BEGIN
    FOR s IN SELECT * FROM unnest(lows, highs, starts, ends, limits) WITH ORDINALITY AS t(low, high, start, stop, most, place) LOOP
        IF s.most >= 0 THEN
            RETURN QUERY SELECT s.place::integer, coalesce(r.whole, r.key), r.stamp, r.value FROM {schema}.rows r
                WHERE r.key >= s.low AND r.key < s.high
                    AND coalesce(r.whole, r.key) >= s.start AND coalesce(r.whole, r.key) < s.stop
                ORDER BY r.key LIMIT s.most;
        ELSE
            RETURN QUERY SELECT s.place::integer, coalesce(r.whole, r.key), r.stamp, r.value FROM {schema}.rows r
                WHERE r.key >= s.low AND r.key < s.high
                    AND coalesce(r.whole, r.key) >= s.start AND coalesce(r.whole, r.key) < s.stop
                ORDER BY r.key DESC LIMIT -s.most;
        END IF;
    END LOOP;
END
$read$;

-- Gives 0 if the batch has landed, the place of the first precondition that fails, or the store's
-- format, negated, if that is another. It locks only the rows that it names.
CREATE FUNCTION {schema}.apply(
    assumed integer, own bigint, next_format integer,
    checked bytea[], demands text[], stamps bigint[],
    written bytea[], actions text[], wholes bytea[], contents bytea[],
    lows bytea[], highs bytea[], starts bytea[], ends bytea[]
) RETURNS integer
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '5s'
AS $apply$
DECLARE
    w record;
    present integer;
    holds boolean;
BEGIN
    IF next_format IS NULL THEN
        LOCK TABLE {schema}.rows IN ROW EXCLUSIVE MODE;
    ELSE
        LOCK TABLE {schema}.rows IN EXCLUSIVE MODE;
    END IF;
    SELECT number INTO STRICT present FROM {schema}.format;
    IF present <> assumed THEN
        RETURN -present;
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;

    FOR w IN SELECT * FROM unnest(checked, demands, stamps) WITH ORDINALITY AS t(key, demand, stamp, place) LOOP
        IF w.demand = 'absent' THEN
            -- There is no row to lock.
            PERFORM pg_advisory_xact_lock(hashtextextended(encode(w.key, 'hex'), 0));
            PERFORM FROM {schema}.rows r WHERE r.key = w.key;
            holds := NOT FOUND;
        ELSIF w.demand = 'present' THEN
            PERFORM FROM {schema}.rows r WHERE r.key = w.key FOR KEY SHARE;
            holds := FOUND;
        ELSE
            PERFORM FROM {schema}.rows r WHERE r.key = w.key AND r.stamp = w.stamp FOR UPDATE;
            holds := FOUND;
        END IF;
        IF NOT holds THEN
            PERFORM FROM {schema}.rows r WHERE r.key = ANY (written) AND r.stamp = own;
            RETURN CASE WHEN FOUND THEN 0 ELSE w.place END;
        END IF;
    END LOOP;

    FOR w IN SELECT * FROM unnest(lows, highs, starts, ends) AS t(low, high, start, stop) LOOP
        -- A writer that this waited for may have added a row, which only the next pass sees.
        LOOP
            DELETE FROM {schema}.rows r WHERE r.key >= w.low AND r.key < w.high
                AND coalesce(r.whole, r.key) >= w.start AND coalesce(r.whole, r.key) < w.stop;
            EXIT WHEN NOT FOUND;
        END LOOP;
    END LOOP;
    FOR w IN SELECT * FROM unnest(written, actions, wholes, contents) AS t(key, action, whole, value) LOOP
        IF w.action = 'put' THEN
            INSERT INTO {schema}.rows VALUES (w.key, own, w.whole, w.value)
                ON CONFLICT (key) DO UPDATE SET stamp = own, value = excluded.value;
        ELSIF w.action = 'touch' THEN
            UPDATE {schema}.rows r SET stamp = own WHERE r.key = w.key;
        ELSE
            DELETE FROM {schema}.rows r WHERE r.key = w.key;
        END IF;
    END LOOP;
    IF next_format IS NOT NULL THEN
        UPDATE {schema}.format SET number = next_format;
    END IF;
    RETURN 0;
END
$apply$;
