-- The trigger counts what it sees, so that a change which came twice or not at all would show in its sums.
CREATE TABLE public.seen (name text PRIMARY KEY, rows bigint, total numeric, updates bigint, idle_updates bigint);
CREATE FUNCTION public.count_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.seen AS seen
    VALUES (TG_TABLE_NAME, (TG_OP = 'INSERT')::integer - (TG_OP = 'DELETE')::integer, coalesce(NEW.total, 0) - coalesce(OLD.total, 0),
            (TG_OP = 'UPDATE')::integer, (NEW IS NOT DISTINCT FROM OLD)::integer)
    ON CONFLICT (name) DO UPDATE SET rows = seen.rows + excluded.rows, total = seen.total + excluded.total,
        updates = seen.updates + excluded.updates, idle_updates = seen.idle_updates + excluded.idle_updates;
    RETURN NULL;
END
$$;
CREATE TRIGGER counting AFTER INSERT OR UPDATE OR DELETE ON public.paid_totals FOR EACH ROW EXECUTE FUNCTION public.count_change();
CREATE TRIGGER counting AFTER INSERT OR UPDATE OR DELETE ON public.paid_prices FOR EACH ROW EXECUTE FUNCTION public.count_change();
CREATE TRIGGER counting AFTER INSERT OR UPDATE OR DELETE ON public.spending FOR EACH ROW EXECUTE FUNCTION public.count_change();
