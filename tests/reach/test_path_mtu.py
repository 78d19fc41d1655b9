"""Paths that carry small packets and not large ones."""
from harness import ECHO, PLAIN, PORT, Case

SERVER = f"10.0.2.1:{PORT}"
WIDE, NARROW = 1500 - 28, 1280 - 28  # what is left after the IPv4 and UDP headers
TOO_LONG = "meta length > 1280"


class NarrowPaths(Case):
    def setUp(self):
        self.route()
        self.server = self.start_udp(self.far, f":{PORT}")
        self.client = self.start_udp(self.near)

    def mtu(self):
        return self.client.peer(self.client.seen("reply")[0]["peer"])["mtu"]

    def send_until_mtu(self, low, high, **message):
        self.client.send_until(0, lambda: low <= self.mtu() <= high, length=5000, **message)

    def assert_settles_near(self, size):
        self.send_until_mtu(size - 4, size)
        self.assert_echoed(self.client)

    def test_a_black_hole_is_measured_and_all_is_delivered(self):
        self.router.nft("forward", f"{TOO_LONG} drop")
        self.echo(self.client, SERVER, 20, 5000)
        self.assert_settles_near(NARROW)

    def test_an_icmp_report_is_heeded(self):
        self.router.ip("link set far mtu 1280")
        self.echo(self.client, SERVER, 20, 5000)
        self.assert_settles_near(NARROW)

    def test_an_icmp_report_is_heeded_on_ipv6(self):
        self.router.ip("link set far mtu 1280")
        self.echo(self.client, f"[fd00:2::1]:{PORT}", 20, 5000)
        self.assert_settles_near(NARROW - 20)

    def test_the_size_follows_our_own_interface_down_and_up(self):
        self.assertEqual(self.echo(self.client, SERVER, 5, 5000)["mtu"], WIDE)
        for mtu in 1280, 1500:
            self.near.ip(f"link set near mtu {mtu}")
            self.assert_settles_near(mtu - 28)
        self.assertEqual(self.client.seen("fault"), [])
        self.assertNotIn("status 90", self.client.logged())

    def test_a_black_hole_that_comes_and_goes_one_way_narrows_that_way_alone(self):
        self.echo(self.client, SERVER, 5, 5000)
        self.router.nft("forward", f'oifname "far" {TOO_LONG} drop')
        self.assert_settles_near(NARROW)
        self.assertEqual(self.server.peer(self.server.wait("message")[0]["peer"])["mtu"], WIDE)
        self.router.run("nft flush ruleset")
        self.assert_settles_near(WIDE)

    def test_a_black_hole_on_the_way_back_is_the_servers_to_find(self):
        self.echo(self.client, SERVER, 5, 5000)
        self.router.nft("forward", f'oifname "near" {TOO_LONG} drop')
        self.assertEqual(self.echo(self.client, SERVER, 20, 5000)["mtu"], WIDE)

    def test_a_half_sent_message_and_those_behind_it_are_cut_again(self):
        self.router.nft("forward", f'oifname "far" {TOO_LONG} quota over 100 kbytes drop')
        self.assertLessEqual(self.echo(self.client, SERVER, 4, 300_000)["mtu"], NARROW)

    def test_plain_datagrams_find_the_size_and_then_arrive(self):
        self.echo(self.client, SERVER, 1)
        self.router.nft("forward", f'oifname "far" {TOO_LONG} drop')
        self.send_until_mtu(NARROW - 4, NARROW, flags=PLAIN)
        self.client.errors()
        # The second fitted one packet before.
        for length in 5000, 1400:
            self.client.send(0, 1, length, PLAIN | ECHO)
        self.assertEqual(self.client.numbers(3)[1:], [self.client.sent - 2, self.client.sent - 1])
        self.assertEqual(len(self.client.errors()), self.client.sent)
