SELECT feed_seq FROM pgjoin._partitions WHERE join_name = $1 ORDER BY partition
