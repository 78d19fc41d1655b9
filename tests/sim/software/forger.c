#include "tests/sim/software/forger.h"

#include "tests/sim/hardware/nic.h"

static const struct machine *watched;
static struct sample samples[SAMPLE_KINDS];
static void (*next_tap)(enum packet_stage stage, const struct packet *packet);

static void tap(enum packet_stage stage, const struct packet *packet)
{
	struct wire_packet parsed;
	struct sample *sample;

	next_tap(stage, packet);
	if (stage != PACKET_LEFT || machine_at(fabric.kind, &packet->source) != watched ||
	    wire_parse(packet->data, packet->length, &parsed) != WIRE_VALID)
		return;
	if (packet->destination.qpn == MULTICAST_QPN)
		sample = &samples[SAMPLE_MULTICAST];
	else
		sample = &samples[parsed.type + (parsed.is_reliable ? SAMPLE_RELIABLE : 0)];
	sample->source = packet->source;
	sample->destination = packet->destination;
	sample->length = packet->length;
	memcpy(sample->bytes, packet->data, packet->length);
}

void forger_watch(const struct node *from)
{
	watched = &from->machine;
	memset(samples, 0, sizeof(samples));
	next_tap = fabric.tap;
	fabric.tap = tap;
}

const struct sample *forger_sample(uint32_t kind)
{
	REQUIRE(samples[kind].length > 0, "no packet of kind %u has been seen", kind);
	return &samples[kind];
}

void forger_send(struct node *to, const struct sample *sample)
{
	struct nic *nic = to->machine.serving;
	struct packet packet = { sample->source, sample->destination, sample->length,
				 sample->bytes };

	if (packet.destination.qpn != MULTICAST_QPN)
		packet.destination.qpn = nic->qp->qpn;
	nic_receive(nic, &packet);
}
