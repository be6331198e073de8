package binder

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// What is known here of PostgreSQL's own functions. The migration checks it, and catches a function that is missing.

var aggregates = strings.Fields(`any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp every
	json_agg json_agg_strict json_object_agg json_object_agg_strict json_object_agg_unique json_object_agg_unique_strict
	jsonb_agg jsonb_agg_strict jsonb_object_agg jsonb_object_agg_strict jsonb_object_agg_unique jsonb_object_agg_unique_strict
	max min range_agg range_intersect_agg regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy
	regr_syy stddev stddev_pop stddev_samp string_agg sum var_pop var_samp variance xmlagg`)

// setFunctions return rows. Each is listed with the names of its columns, unless its one column is named after it.
var setFunctions = map[string][]string{
	"generate_series": nil, "generate_subscripts": nil, "unnest": nil, "string_to_table": nil,
	"regexp_matches": nil, "regexp_split_to_table": nil,
	"jsonb_path_query": nil, "jsonb_path_query_tz": nil, "json_object_keys": nil, "jsonb_object_keys": nil,
	"json_to_recordset": nil, "jsonb_to_recordset": nil, "json_populate_recordset": nil, "jsonb_populate_recordset": nil,
	"json_array_elements": {"value"}, "json_array_elements_text": {"value"},
	"jsonb_array_elements": {"value"}, "jsonb_array_elements_text": {"value"},
	"json_each": {"key", "value"}, "json_each_text": {"key", "value"},
	"jsonb_each": {"key", "value"}, "jsonb_each_text": {"key", "value"},
}

var (
	clockFunctions = strings.Fields("clock_timestamp statement_timestamp timeofday")
	// volatileFunctions, and the stable ones that look outside their arguments.
	volatileFunctions = strings.Fields(`random random_normal setseed array_sample array_shuffle gen_random_uuid uuidv4 uuidv7
		uuid_generate_v1 uuid_generate_v4 nextval currval lastval setval txid_current pg_current_xact_id pg_backend_pid pg_sleep
		current_setting set_config version current_database current_schema current_query inet_client_addr inet_server_addr`)
)

var castTypes = map[string]algebra.Type{
	"int8": algebra.Bigint, "numeric": algebra.Numeric, "float8": algebra.Double, "bool": algebra.Boolean,
	"timestamptz": algebra.Timestamptz, "date": algebra.Date, "uuid": algebra.UUID, "jsonb": algebra.JSONB,
}

// resultType gives the type of an operator or a built-in function where that is certain. A key of a known type needs less work.
func resultType(name string, args []*algebra.Expr) algebra.Type {
	all := func(t algebra.Type) bool {
		return len(args) > 0 && !slices.ContainsFunc(args, func(e *algebra.Expr) bool { return e.Type != t })
	}
	switch name {
	case "count":
		return algebra.Bigint
	case "date_trunc", "date_bin":
		if len(args) > 1 && args[1].Type == algebra.Timestamptz {
			return algebra.Timestamptz
		}
	case "->>", "#>>":
		if len(args) == 2 && args[0].Type == algebra.JSONB {
			return algebra.Text
		}
	case "+", "-", "*", "/":
		if len(args) == 2 && (name == "+" || name == "-") && isOffset(args[1], args[0].Type) {
			return args[0].Type
		}
		fallthrough
	case "sum", "avg", "abs", "round", "floor", "ceil", "trunc", "sqrt":
		if givesDouble(args) {
			return algebra.Double
		}
	case "lower", "upper", "btrim":
		if all(algebra.Text) {
			return algebra.Text
		}
	case "min", "max", "coalesce", "greatest", "least":
		if len(args) > 0 && all(args[0].Type) {
			return args[0].Type
		}
	}
	return ""
}

// isOffset reports whether a value of a type keeps that type when it is moved by so much.
func isOffset(by *algebra.Expr, t algebra.Type) bool {
	if t == algebra.Timestamptz {
		return by.Name == "::interval"
	}
	_, err := strconv.Atoi(by.String())
	return t == algebra.Bigint && err == nil
}

// givesDouble reports whether all operands are numbers, and one is a double.
func givesDouble(args []*algebra.Expr) (found bool) {
	for _, arg := range args {
		if !arg.Type.IsNumber() && (arg.Op != algebra.Literal || !strings.ContainsAny(arg.Text[0][:1], "-.0123456789")) {
			return false
		}
		found = found || arg.Type == algebra.Double
	}
	return found
}
