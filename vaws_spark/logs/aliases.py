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
}
ALIASES = {ours: [folded(name) for name in names.split()] for ours, names in _SPELLINGS.items()}
