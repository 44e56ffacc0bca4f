package member

import (
	"sync"

	"github.com/federate/federate/internal/catalog"
)

// mysqlBuiltins holds the functions of MySQL and MariaDB together. Neither lists their properties.
var mysqlBuiltins = sync.OnceValue(func() map[string]catalog.Function {
	functions := map[string]catalog.Function{}
	for _, names := range []string{mysqlGeneral, mysqlNumeric, mysqlText, mysqlTime, mysqlJSON, mysqlSpatial} {
		setFunctions(functions, catalog.Function{}, names)
	}
	setFunctions(functions, catalog.Function{Aggregate: true}, `avg bit_and bit_or bit_xor count group_concat grouping json_arrayagg
		json_objectagg max min st_collect std stddev stddev_pop stddev_samp sum var_pop var_samp variance
		cume_dist dense_rank first_value lag last_value lead median nth_value ntile percent_rank percentile_cont percentile_disc rank row_number`)
	setFunctions(functions, catalog.Function{SetReturning: true}, "json_table")
	setFunctions(functions, catalog.Function{Stability: catalog.Volatile}, "benchmark rand random_bytes sleep sys_guid sysdate uuid uuid_v4 uuid_v7")
	setFunctions(functions, catalog.Function{Stability: catalog.Session}, `connection_id curdate current_date current_role current_time
		current_timestamp current_user curtime database icu_version localtime localtimestamp now ps_current_thread_id ps_thread_id
		roles_graphml schema session_user system_user unix_timestamp user utc_date utc_time utc_timestamp version`)
	setFunctions(functions, catalog.Function{Stability: catalog.Stateful}, `binlog_gtid_pos found_rows get_lock is_free_lock is_used_lock
		last_insert_id lastval load_file master_gtid_wait master_pos_wait nextval release_all_locks release_lock row_count rownum setval
		source_pos_wait uuid_short wait_for_executed_gtid_set`)
	return functions
})

const (
	mysqlGeneral = `binary cast coalesce convert decode_oracle default greatest if ifnull interval isnull least match name_const nullif nvl nvl2
		row value values any_value charset coercibility collation bin_to_uuid is_uuid uuid_to_bin inet_aton inet_ntoa inet6_aton inet6_ntoa
		is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6 aes_decrypt aes_encrypt compress crc32 crc32c decode encode md5 sha sha1 sha2
		uncompress uncompressed_length extractvalue updatexml format_bytes format_pico_time
		column_add column_check column_create column_delete column_exists column_get column_json column_list`

	mysqlNumeric = `abs acos asin atan atan2 bit_count ceil ceiling conv cos cot degrees exp floor ln log log10 log2 mod pi pow power radians
		round sign sin sqrt tan truncate`

	mysqlText = `ascii bin bit_length char char_length character_length chr concat concat_ws elt export_set field find_in_set format
		from_base64 hex insert instr lcase left length lengthb locate lower lpad ltrim make_set mid natural_sort_key oct octet_length ord
		position quote regexp_instr regexp_like regexp_replace regexp_substr repeat replace reverse right rpad rtrim sformat soundex space
		strcmp substr substring substring_index to_base64 to_char trim ucase unhex upper weight_string`

	mysqlTime = `add_months adddate addtime convert_tz date date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear
		extract from_days from_unixtime get_format hour last_day makedate maketime microsecond minute month monthname period_add period_diff
		quarter sec_to_time second str_to_date subdate subtime time time_format time_to_sec timediff timestamp timestampadd timestampdiff
		to_days to_seconds week weekday weekofyear year yearweek`

	mysqlJSON = `json_array json_array_append json_array_insert json_compact json_contains json_contains_path json_depth json_detailed
		json_equals json_exists json_extract json_insert json_keys json_length json_loose json_merge json_merge_patch json_merge_preserve
		json_normalize json_object json_overlaps json_pretty json_query json_quote json_remove json_replace json_schema_valid
		json_schema_validation_report json_search json_set json_storage_free json_storage_size json_type json_unquote json_valid json_value`

	mysqlSpatial = `geometrycollection linestring multilinestring multipoint multipolygon point polygon mbrcontains mbrdisjoint mbrequals
		mbrintersects mbroverlaps mbrtouches mbrwithin st_area st_asbinary st_asgeojson st_astext st_aswkb st_aswkt st_buffer st_centroid
		st_contains st_convexhull st_crosses st_difference st_dimension st_disjoint st_distance st_distance_sphere st_endpoint st_envelope
		st_equals st_geohash st_geometrytype st_geomfromgeojson st_geomfromtext st_geomfromwkb st_intersection st_intersects st_isempty
		st_isvalid st_latitude st_length st_longitude st_numpoints st_overlaps st_pointfromtext st_pointn st_simplify st_srid st_startpoint
		st_touches st_transform st_union st_within st_x st_y`
)
