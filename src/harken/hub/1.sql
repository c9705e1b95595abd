-- The hub's schema, version 1. Never change a released script: add the next one.
-- The tables that reads use have the names and columns of the local archive's, so the same queries run on both.
-- {trgm} is the schema of pg_trgm, and {unicode} a collation that knows the case of every letter.

GRANT USAGE ON SCHEMA harken TO PUBLIC;
CREATE TABLE version (number integer NOT NULL);
INSERT INTO version VALUES (0);
GRANT SELECT ON version TO PUBLIC;

-- The role that is asking. Unlike current_user, it stays the same inside the functions that run as their owner.
CREATE FUNCTION me() RETURNS name LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(nullif(current_setting('role'), 'none')::name, session_user);

-- One person's project. Every other row names its scope, by which it is shared.
CREATE TABLE scopes (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, owner name NOT NULL DEFAULT me(), root text NOT NULL,
    UNIQUE (owner, root), UNIQUE (owner, id)
);
CREATE TABLE shares (
    owner name NOT NULL DEFAULT me(), scope integer, reader name, PRIMARY KEY (owner, scope, reader),
    FOREIGN KEY (owner, scope) REFERENCES scopes (owner, id) ON DELETE CASCADE
);
CREATE FUNCTION readable() RETURNS integer[] LANGUAGE plpgsql STABLE SECURITY DEFINER PARALLEL SAFE
SET search_path = harken, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT id FROM scopes WHERE owner = me()
        UNION SELECT scope FROM shares JOIN pg_roles r ON r.rolname = reader WHERE pg_has_role(me(), r.oid, 'USAGE'));
END $$;

-- A hash of each forgotten session's key, so that another machine of its owner does not send it again.
CREATE TABLE forgotten (owner name NOT NULL DEFAULT me(), digest text, PRIMARY KEY (owner, digest));

CREATE TABLE threads (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, owner name NOT NULL DEFAULT me(), scope integer NOT NULL,
    source text COLLATE "C" NOT NULL, key text COLLATE "C" NOT NULL,
    cwd text, project text COLLATE "C", imported_at bigint, starred boolean, label text, trashed_at bigint,
    path text, gone_at bigint, machine text,
    -- The last push: from which archive, of what state, and a digest for every 64 events.
    archive text, fingerprint text, chunks bigint[] NOT NULL DEFAULT '{{}}',
    UNIQUE (owner, source, key), UNIQUE (owner, number, scope), UNIQUE (owner, number),
    FOREIGN KEY (owner, scope) REFERENCES scopes (owner, id) ON DELETE CASCADE
);
CREATE INDEX ON threads (trashed_at) WHERE trashed_at IS NOT NULL;

CREATE TABLE summaries (
    owner name NOT NULL, scope integer NOT NULL, number bigint PRIMARY KEY,
    source text COLLATE "C" NOT NULL, id text COLLATE "C" NOT NULL, title text, note text,
    named_parent text COLLATE "C", parent text COLLATE "C",
    subagent boolean NOT NULL, scripted boolean, archived boolean NOT NULL, listed boolean,
    started bigint, ended bigint, events bigint, turns bigint, messages bigint, body_size bigint,
    input_tokens bigint, output_tokens bigint, cache_read_tokens bigint, cache_write_tokens bigint,
    -- JSON.
    metadata text NOT NULL, branches text NOT NULL, models text NOT NULL, tools text NOT NULL, files text NOT NULL,
    FOREIGN KEY (owner, number, scope) REFERENCES threads (owner, number, scope) ON DELETE CASCADE
);
CREATE INDEX ON summaries (id);
CREATE INDEX ON summaries (ended DESC NULLS LAST, id);
CREATE INDEX ON summaries (named_parent) WHERE named_parent IS NOT NULL;

CREATE TABLE of_a_session (owner name NOT NULL, scope integer NOT NULL, session bigint NOT NULL);
CREATE TABLE tags (LIKE of_a_session, tag text COLLATE "C" NOT NULL);
CREATE TABLE aliases (LIKE of_a_session, id text NOT NULL);
CREATE TABLE kin (LIKE of_a_session, other bigint NOT NULL);
CREATE TABLE spend_sums (
    LIKE of_a_session, time bigint, model text, context bigint, input bigint, output bigint,
    cache_read bigint, cache_write bigint, cache_write_1h bigint, cost float8
);
CREATE TABLE spends (
    LIKE of_a_session, position bigint NOT NULL, time bigint, model text, input bigint, output bigint,
    cache_read bigint, cache_write bigint, cache_write_1h bigint, cost float8, copy_of bigint
);
CREATE TABLE edits (
    LIKE of_a_session, event bigint NOT NULL CHECK (event >> 28 = session), path text NOT NULL, done boolean NOT NULL
);
-- In text, U+FFFF and 0 stand for a NUL, which PostgreSQL cannot hold; U+FFFF itself is followed by 1.
CREATE TABLE events (
    LIKE of_a_session, id bigint CHECK (id >> 28 = session), kind smallint NOT NULL, turn integer NOT NULL, time bigint,
    flags integer NOT NULL, copy_of bigint, tool text, call_id text, size integer NOT NULL, text text NOT NULL,
    PRIMARY KEY (id, owner)
) PARTITION BY HASH (owner);
CREATE INDEX ON events (session, kind, id);
CREATE INDEX ON events (id, turn) WHERE flags & 32 = 32;
-- An event's words. One with too many for a tsvector has several rows.
CREATE TABLE terms (
    LIKE of_a_session, id bigint NOT NULL CHECK (id >> 28 = session), kind smallint NOT NULL, time bigint NOT NULL,
    size integer NOT NULL, vector tsvector NOT NULL
) PARTITION BY HASH (owner);
CREATE INDEX ON terms (session, id);
CREATE INDEX ON terms (time);
CREATE INDEX ON terms USING gin (vector) WITH (gin_pending_list_limit = 32768) WHERE kind = 0;
CREATE INDEX ON terms USING gin (vector) WITH (gin_pending_list_limit = 32768) WHERE kind = 1;
CREATE INDEX ON terms USING gin (vector) WITH (gin_pending_list_limit = 32768) WHERE kind > 1;
-- The agent's own files, unmasked, in zstd runs. A row that starts at -1 describes its file.
CREATE TABLE originals (
    owner name NOT NULL, session bigint, file text, start bigint, hash bytea NOT NULL, data bytea NOT NULL,
    PRIMARY KEY (owner, session, file, start),
    FOREIGN KEY (owner, session) REFERENCES threads (owner, number) ON DELETE CASCADE
);
DROP TABLE of_a_session;

-- How many events hold each word. Triggers keep it, so that a word goes with the last event that has it.
CREATE TABLE words (
    word text COLLATE "C", scope integer, owner name NOT NULL, count integer NOT NULL, PRIMARY KEY (word, scope)
) WITH (fillfactor = 80);
CREATE INDEX ON words USING gin (word {trgm}.gin_trgm_ops);
CREATE FUNCTION count_words() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = harken, pg_temp SET work_mem = '64MB' AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO words SELECT word, scope, owner, count(*)
        FROM (SELECT unnest(tsvector_to_array(vector)) COLLATE "C" AS word, scope, owner FROM changed) listed GROUP BY 1, 2, 3
        ON CONFLICT (word, scope) DO UPDATE SET count = words.count + excluded.count;
    ELSE
        MERGE INTO words USING (
            SELECT word, scope, count(*)
            FROM (SELECT unnest(tsvector_to_array(vector)) COLLATE "C" AS word, scope FROM changed) listed GROUP BY 1, 2
        ) gone ON gone.word = words.word AND gone.scope = words.scope
        WHEN MATCHED AND words.count <= gone.count THEN DELETE
        WHEN MATCHED THEN UPDATE SET count = words.count - gone.count;
    END IF;
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION count_words FROM PUBLIC;
CREATE TRIGGER added AFTER INSERT ON terms REFERENCING NEW TABLE AS changed EXECUTE FUNCTION count_words();
CREATE TRIGGER removed AFTER DELETE ON terms REFERENCING OLD TABLE AS changed EXECUTE FUNCTION count_words();

-- Access. The foreign keys tie every row to a session of the same owner, so none can be slipped into another's.
DO $$
DECLARE
    relation text;
BEGIN
    FOR part IN 0..7 LOOP  -- No right is granted on a partition, so it is reached only through its table's policies.
        FOREACH relation IN ARRAY ARRAY['events', 'terms'] LOOP
            EXECUTE format('CREATE TABLE %1$s_%2$s PARTITION OF %1$s FOR VALUES WITH (MODULUS 8, REMAINDER %2$s)', relation, part);
            EXECUTE format('ALTER TABLE %s_%s ENABLE ROW LEVEL SECURITY', relation, part);
        END LOOP;
    END LOOP;
    FOREACH relation IN ARRAY ARRAY['tags', 'aliases', 'kin', 'spend_sums', 'spends', 'edits', 'events', 'terms'] LOOP
        EXECUTE format('ALTER TABLE %s ADD FOREIGN KEY (owner, session, scope)
            REFERENCES threads (owner, number, scope) ON DELETE CASCADE', relation);
        IF relation NOT IN ('events', 'terms') THEN
            EXECUTE format('CREATE INDEX ON %s (session)', relation);
        END IF;
    END LOOP;
    FOREACH relation IN ARRAY ARRAY['threads', 'summaries', 'tags', 'aliases', 'kin', 'spend_sums', 'spends', 'edits',
        'events', 'terms', 'scopes', 'shares', 'forgotten', 'originals'] LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', relation);
        EXECUTE format('CREATE POLICY own ON %s USING (owner = me())', relation);
        EXECUTE format('GRANT SELECT, DELETE ON %s TO PUBLIC', relation);
        IF relation NOT IN ('threads', 'scopes') THEN
            EXECUTE format('GRANT INSERT ON %s TO PUBLIC', relation);
        END IF;
        IF relation NOT IN ('scopes', 'shares', 'forgotten', 'originals') THEN
            EXECUTE format('CREATE POLICY shared ON %s FOR SELECT USING (scope = ANY ((SELECT readable())::integer[]))', relation);
        END IF;
    END LOOP;
END $$;
ALTER TABLE words ENABLE ROW LEVEL SECURITY;
-- Nobody may choose a number. The right to update `root` is there because locking a row needs one.
GRANT INSERT (root), UPDATE (root) ON scopes TO PUBLIC;
GRANT INSERT (scope, source, key), UPDATE (scope, cwd, project, imported_at, starred, label, trashed_at, path, gone_at,
    machine, archive, fingerprint, chunks) ON threads TO PUBLIC;

-- Under row-level security PostgreSQL will not use a GIN index, whose operators might leak. So these run as
-- their owner, and each applies `readable` itself.
CREATE FUNCTION word_counts(wanted text[]) RETURNS TABLE (word text, count bigint)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = harken, pg_temp AS $$
    SELECT word, sum(count) FROM words WHERE word = ANY (wanted) AND scope = ANY ((SELECT readable())::integer[]) GROUP BY 1
$$;
CREATE FUNCTION words_starting(prefix text, most integer) RETURNS TABLE (word text, count bigint)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = harken, pg_temp SET enable_seqscan = off AS $$
    SELECT word, sum(count) FROM words WHERE word >= prefix AND word < prefix || '{{'
    AND scope = ANY ((SELECT readable())::integer[]) GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT most
$$;
CREATE FUNCTION words_like(pattern text, most integer) RETURNS SETOF text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = harken, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY SELECT DISTINCT word FROM words
    WHERE word LIKE pattern AND scope = ANY ((SELECT readable())::integer[]) LIMIT most;
END $$;
CREATE FUNCTION word_resembling(typed text) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = harken, pg_temp SET enable_seqscan = off AS $$
    SELECT word FROM words WHERE word OPERATOR({trgm}.%) typed AND {trgm}.similarity(word, typed) >= 0.5
    AND abs(length(word) - length(typed)) <= 2 AND scope = ANY ((SELECT readable())::integer[])
    GROUP BY 1 ORDER BY {trgm}.similarity(word, typed) DESC, sum(count) DESC, 1 LIMIT 1
$$;
-- Up to `most` events that match: prompts, then replies, then the rest, going on only until there are `enough`.
CREATE FUNCTION matching(query tsquery, most bigint, enough bigint, sessions bigint[], since bigint, until bigint, kinds smallint[])
RETURNS TABLE (event bigint, its_kind smallint, its_size integer)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = harken, pg_temp
SET enable_seqscan = off SET enable_indexscan = off SET work_mem = '64MB' SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    scopes integer[] := readable();
    tier text;
    so_far bigint := 0;
    more bigint;
BEGIN
    FOREACH tier IN ARRAY ARRAY['= 0', '= 1', '> 1'] LOOP
        RETURN QUERY EXECUTE 'SELECT id, kind, size FROM terms WHERE kind ' || tier || ' AND vector @@ $1 AND scope = ANY ($2)
            AND ($3 IS NULL OR session = ANY ($3)) AND time + 0 >= $4 AND time + 0 < $5 AND kind + 0 = ANY ($6) LIMIT $7'
        USING query, scopes, sessions, since, until, kinds, most - so_far;
        GET DIAGNOSTICS more = ROW_COUNT;
        so_far := so_far + more;
        EXIT WHEN so_far >= enough;
    END LOOP;
END $$;
-- The planner cannot tell whether to walk back in time or to ask GIN, so the caller says whether matches are `dense`.
CREATE FUNCTION newest(query tsquery, most bigint, dense boolean, sessions bigint[], since bigint, until bigint, kinds smallint[])
RETURNS TABLE (event bigint, its_time bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = harken, pg_temp SET plan_cache_mode = force_custom_plan
SET enable_seqscan = off SET work_mem = '64MB' AS $$
DECLARE
    scopes integer[] := readable();
BEGIN
    RETURN QUERY SELECT id, CASE WHEN dense THEN time ELSE time + 0 END FROM terms
    WHERE (query IS NULL OR kind = 0 AND vector @@ query OR kind = 1 AND vector @@ query OR kind > 1 AND vector @@ query)
    AND scope = ANY (scopes) AND (sessions IS NULL OR session = ANY (sessions))
    AND time >= since AND time < until AND kind = ANY (kinds) ORDER BY 2 DESC FETCH FIRST most ROWS WITH TIES;
END $$;
-- GIN gathers new entries in a list that every search must read. A push empties it when it ends.
CREATE FUNCTION tidy(large boolean) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = harken, pg_temp AS $$
BEGIN
    PERFORM gin_clean_pending_list(c.oid) FROM pg_class c JOIN pg_am a ON a.oid = c.relam
    WHERE c.relnamespace = 'harken'::regnamespace AND a.amname = 'gin' AND c.relkind = 'i';
    IF large THEN
        ANALYZE (SKIP_LOCKED) threads, summaries, events, terms, words, edits, spends, spend_sums;
    END IF;
END $$;

-- What the shared queries call, and SQLite has.
CREATE FUNCTION json_each(list text) RETURNS TABLE (value text) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC SELECT json_array_elements_text(list::json); END;
CREATE FUNCTION json_extract(object text, path text) RETURNS text LANGUAGE sql IMMUTABLE RETURN object::json ->> substr(path, 3);
CREATE FUNCTION as_json(items text[]) RETURNS text LANGUAGE sql STABLE RETURN to_json(items)::text;
CREATE AGGREGATE json_group_array(text) (SFUNC = array_append, STYPE = text[], INITCOND = '{{}}', FINALFUNC = as_json);
CREATE FUNCTION iif(test boolean, yes integer, no integer) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE WHEN test THEN yes ELSE no END;
CREATE FUNCTION instr(whole text, part text) RETURNS integer LANGUAGE sql IMMUTABLE RETURN strpos(whole, part);
CREATE FUNCTION contains(whole text, part text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN coalesce(strpos(lower(whole COLLATE {unicode}), lower(part COLLATE {unicode})) > 0, false);
CREATE FUNCTION is_within(path text, folder text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE WHEN folder ~ '^(.:[/\\]|\\\\)'
    THEN starts_with(lower(translate(path, '\', '/')) || '/', lower(rtrim(translate(folder, '\', '/'), '/')) || '/')
    ELSE starts_with(path || '/', rtrim(folder, '/') || '/') END;
CREATE FUNCTION ends_like(path text, glob text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN path ~ (replace(replace(replace(
        regexp_replace(glob, '[.^$+(){{}}|\\]', '\\\&', 'g'), '*', '.*'), '?', '.'), '[!', '[^') || '$');
EXCEPTION WHEN invalid_regular_expression THEN  -- A bracket that is not closed, or a range that runs backwards.
    RETURN false;
END $$;
