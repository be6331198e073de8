-- The REVOKE statements for pgjoin's functions, and those that it wrote for the joins $1, that lend their owner's rights to anyone.
SELECT format('REVOKE ALL ON FUNCTION %s FROM PUBLIC;', p.oid::regprocedure)
FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
WHERE p.prosecdef AND has_function_privilege('public', p.oid, 'EXECUTE')
  -- Views read through pgjoin._all_..., which show only what the views do.
  AND (n.nspname = 'pgjoin' AND NOT starts_with(p.proname, '_all_')
       OR n.nspname = ANY ($1::text[]) AND p.proname IN ('apply', 'sweep', '_read_feed', '_explain'))
ORDER BY n.nspname <> 'pgjoin', n.nspname, p.proname
