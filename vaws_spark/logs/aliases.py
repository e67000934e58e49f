"""The names that logs give to our columns, best first."""

import re


def folded(name: str) -> str:
    """Names match whatever their case, spaces and punctuation.

    >>> folded(" Source IP") == folded("source.ip")
    True
    """
    return re.sub(r"[\W_]", "", name).casefold()


_SPELLINGS = {
    "time": """ts timestamp time datetime start_time stime start event_time time_generated
        first_seen date_first_seen flow_start event.start event.created created_at""",
    "date": "date day start_date event_date",
    "source": """id.orig_h source.ip src_ip src_addr source_address source_ip_address src_address
        ip.src ipv4_src_addr orig_h saddr sa src client.ip remote_ip remote_addr client_address
        src_host source_host source rhost ip ip_address client""",
    "destination": """id.resp_h destination.ip dest_ip dst_ip dst_addr dest_addr
        destination_address destination_ip_address dst_address ip.dst ipv4_dst_addr resp_h daddr da
        dst dest server.ip target_ip dst_host dest_host destination_host destination target""",
    "port": """id.resp_p destination.port dest_port dst_port dport dsport dp dpt l4_dst_port resp_p
        server.port target_port port""",
    "protocol": "proto network.transport ip_protocol protocol pr network.iana_number",
    "outcome": """auth_success event.outcome outcome success successful is_success login_success
        login_successful authenticated auth_result login_result login_status result status""",
    "attempts": "auth_attempts",
    "failures": "failures failed failed_logins failed_attempts",
    "bytes": """network.bytes total_bytes tot_bytes bytes byt byte_count num_bytes octets doctets
        octet_delta_count""",
    "sent": """orig_ip_bytes orig_bytes source.bytes flow.bytes_toserver src_bytes sbytes in_bytes
        ibyt in_byte bytes_sent sent_bytes bytes_out total_length_of_fwd_packets
        total_length_of_fwd_packet tot_len_fwd_pkts""",
    "received": """resp_ip_bytes resp_bytes destination.bytes flow.bytes_toclient dst_bytes dbytes
        out_bytes obyt out_byte bytes_received received_bytes bytes_in total_length_of_bwd_packets
        total_length_of_bwd_packet tot_len_bwd_pkts
        bytes_recv recv_bytes dest_bytes""",
    "length": "frame.len ip.len packet_size packet_length length size len",
    "event": "event_type",
}
ALIASES = {ours: [folded(name) for name in names.split()] for ours, names in _SPELLINGS.items()}
