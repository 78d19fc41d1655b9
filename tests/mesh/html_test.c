#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/test.h"
#include "tools/udperf/html/html.h"

#define HOSTILE "'\"><script>alert(1)</script>&"
#define ESCAPED "&#39;&#34;&#62;&#60;script&#62;alert(1)&#60;/script&#62;&#38;"

#define EVENT                                                                                      \
	"{'at_ms':30,'side':'client','cause':'stall','step':'reset','detect_ms':20,'recover_ms':"  \
	"2}"
#define RUN                                                                                        \
	"'backend':'udp','device':'udp','size':64,'sent':100,'lost':5,'tx_ok':95,'tx_depth':128,"  \
	"'gbits_per_s':1,'client':{'host':'a'},'server':{'host':'b'},'events':[" EVENT "]"

static const char bandwidth[] =
	"{'test':'bw'," RUN ",'fault':'stall@1s','error':'gone','timeline':["
	"{'at_ms':0,'msgs_per_s':9,'tx_outstanding':3},{'at_ms':40,'tx_outstanding':128}],"
	"'flight_records':[{'cause':'stall','side':'client','device':'d','qp_state':'RTS',"
	"'port_state':'up','oldest_peer':'p','probe':'no','step':'reset','time_ns':2000000,"
	"'history':[{'kind':'post','step':'s','time_ns':500000,'head':132,'tail':4}]}]}";
static const char latency[] =
	"{'test':'lat'," RUN ",'latency_us':{'p50':3,'p99':8,'p999':9,'max':900},"
	"'latency_histogram':[{'us':3,'count':99},{'us':900,'count':1}]}";
static const char sweep[] = "{'test':'bw','results':[{" RUN "},{'size':4096,'gbits_per_s':9}]}";
static const char drill[] = "{'drills':[{" RUN ",'fault':'wedge','passed':false,'reason':'slow'}]}";
static const char mesh[] =
	"{'test':'mesh','pattern':'incast','backend':'udp','ranks':3,'verdict':'Rank 2 died',"
	"'nodes':[{'host':'h','address':'a','device':'d','reason':'died'}],'pairs':["
	"{'from':1,'to':0,'sent':10,'lost':1,'msgs_per_s':9},{'from':2,'to':0,'lost':null}]}";

static json_t *load(const char *quoted)
{
	char text[2048];

	snprintf(text, sizeof(text), "%s", quoted);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';

	json_t *report = json_loads(text, 0, NULL);
	CHECK(report != NULL);
	return report;
}

/* Takes over the report. */
static const char *render(json_t *report)
{
	static char page[4 << 20];
	const int fd = memfd_create("page", MFD_CLOEXEC);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	CHECK_EQ(html_report_write(path, report), 0);
	json_decref(report);

	const ssize_t length = read(fd, page, sizeof(page) - 1);
	close(fd);
	CHECK_GE(length, 0);
	page[length] = '\0';
	CHECK_CONTAINS(page, "</html>");
	return page;
}

static void make_hostile(json_t *value)
{
	if (json_is_string(value))
		json_string_set(value, HOSTILE);
	for (size_t i = 0; i < json_array_size(value); i++)
		make_hostile(json_array_get(value, i));
	for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
		make_hostile(json_object_iter_value(at));
}

TEST(every_text_of_every_report_stays_text_and_nothing_is_fetched)
{
	static const char *const reports[] = { bandwidth, latency, sweep, drill, mesh };
	static const char *const banned[] = {
		"<script", "src=", "href=", "url(", "@import", "://"
	};

	for (size_t i = 0; i < sizeof(reports) / sizeof(reports[0]); i++) {
		json_t *report = load(reports[i]);

		make_hostile(report);

		const char *page = render(report);
		CHECK_CONTAINS(page, ESCAPED);
		for (size_t j = 0; j < sizeof(banned) / sizeof(banned[0]); j++)
			CHECK(!strstr(page, banned[j]));
	}
}

TEST(stall_is_marked_on_the_timeline_and_has_its_flight_record)
{
	const char *page = render(load(bandwidth));

	/* From 10 ms to 30 ms of 80, on an axis that starts at 84 and is 808 long. */
	CHECK_CONTAINS(page, "class=stalled x=185.0 y=22.0 width=202.0");
	CHECK_CONTAINS(page, "stall: noticed in 20.0 ms, reset in 2.00 ms");
	CHECK_CONTAINS(page, "tx_outstanding");
	CHECK_CONTAINS(page, "-1.500 ms");
}

TEST(each_kind_of_report_gets_its_own_section)
{
	CHECK_CONTAINS(render(load(latency)), "1 up to 900 us");
	CHECK_CONTAINS(render(load(sweep)), "Throughput by size");
	CHECK_CONTAINS(render(load(drill)), "failed: slow");
	CHECK_CONTAINS(render(load(mesh)), "1 to 0: 10.0%");
	CHECK_CONTAINS(render(load(mesh)), "2 to 0: ?");
}

TEST(one_bad_pair_still_shows_among_hundreds_of_ranks)
{
	json_t *pairs = json_array();

	for (int from = 0; from < 200; from++) {
		for (int to = 0; to < 200; to++)
			json_array_append_new(pairs, json_pack("{sisisisi}", "from", from, "to", to,
							       "sent", 10, "lost",
							       from == 101 && to == 199));
	}

	const char *page = render(json_pack("{siso}", "ranks", 200, "pairs", pairs));
	CHECK_CONTAINS(page, "101 to 199: 10.0%");
	CHECK_CONTAINS(page, "worst of 4 by 4");
}

TEST(run_with_no_figures_draws_nothing_undefined)
{
	const char *page = render(load("{'lost':0,'timeline':[{},{}],'latency_histogram':[{}],"
				       "'results':[{}],'pairs':[{}],'events':[{}]}"));

	CHECK(!strstr(page, "nan"));
	CHECK(!strstr(page, "inf"));
}

TEST(page_that_cannot_be_written_is_an_error)
{
	json_t *report = load(mesh);

	CHECK_EQ(html_report_write("/dev/full", report), -ENOSPC);
	CHECK_EQ(html_report_write("/dev/null/page.html", report), -ENOTDIR);
	json_decref(report);
}
