/* Measures how much memory a device really registers, which is seldom what it advertises. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "transport/device/fault/fault.h"
#include "transport/device/select.h"
#include "transport/memory/limits.h"
#include "transport/settings/settings.h"
#include "transport/support/error.h"
#include "transport/support/sized.h"
#include "transport/support/text.h"

#define PROBE_NAME "struct udg_registration_probe"
#define DEFAULT_REGIONS 65536u
#define REGIONS_MAX (1u << 24)
#define DEFAULT_BYTES_IF_UNKNOWN (256 * MIB)

struct sample {
	void *memory;
	struct device_region region;
};

struct survey {
	struct udg_registration_probe probe;
	struct device *device;
	struct sample *samples;
	uint32_t capacity;
};

/* Fills in the defaults, and works out how many regions stay within both caps. */
static int plan(struct survey *survey, struct udg_error *error)
{
	struct udg_registration_probe *probe = &survey->probe;
	const uint64_t available = machine_available_bytes();
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);

	if (probe->region_bytes == 0)
		probe->region_bytes = MIB;
	if (probe->max_regions == 0)
		probe->max_regions = DEFAULT_REGIONS;
	if (probe->max_bytes == 0)
		probe->max_bytes =
			available == MEMORY_UNLIMITED ? DEFAULT_BYTES_IF_UNKNOWN : available / 4;
	if (probe->max_regions > REGIONS_MAX)
		return error_set(error, -EINVAL, "max_regions is %u: use at most %u",
				 probe->max_regions, REGIONS_MAX);
	if (probe->region_bytes > MIN(probe->max_bytes, SIZE_MAX / 2))
		return error_set(error, -EINVAL,
				 "a region of %s is more than the probe's safe cap of %s: use "
				 "smaller regions",
				 size_text(probe->region_bytes).text,
				 size_text(probe->max_bytes).text);
	survey->capacity = (uint32_t)MIN(
		probe->max_regions, MAX(probe->max_bytes / align_up(probe->region_bytes, page), 1));
	probe->regions = 0;
	probe->limit = UDG_LIMIT_NONE;
	probe->error = 0;
	probe->kernel_bytes = 0;
	return 0;
}

static int open_device(const struct udg_config *config, struct device **device,
		       struct udg_error *error)
{
	const struct clock clock = { 0 };
	struct settings settings;
	struct fault_plan *faults;
	struct log log;
	int result = settings_load(&settings, config, clock, &log, error);

	if (result < 0)
		return result;
	if (!settings.config.fault)
		return device_open(&settings.device, device, error);
	result = fault_plan_create(settings.config.fault, settings.config.fault_seed, clock,
				   &faults, error);
	if (result < 0)
		return result;
	result = fault_device_open(faults, device_open, &settings.device, device, error);
	fault_plan_put(faults);
	return result;
}

/* Each region has pages of its own, as an application's would. Sets `limit` if it meets one. */
static int add_region(struct survey *survey)
{
	struct udg_registration_probe *probe = &survey->probe;
	struct sample *sample = &survey->samples[probe->regions];
	struct device *device = survey->device;
	int result;

	if (probe->region_bytes > device->caps.max_region_bytes) {
		probe->limit = UDG_LIMIT_DEVICE;
		return -EINVAL;
	}
	sample->memory = mmap(NULL, probe->region_bytes, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (sample->memory == MAP_FAILED) {
		probe->limit = UDG_LIMIT_MEMORY;
		return -ENOMEM;
	}
	result = device->ops->register_memory(device, sample->memory, probe->region_bytes, true,
					      &sample->region);
	if (result == 0) {
		probe->regions++;
		return 0;
	}
	if (limit_is_shortage(result))
		probe->limit = limit_diagnose(device, probe->region_bytes);
	munmap(sample->memory, probe->region_bytes);
	return result;
}

static void measure(struct survey *survey, struct udg_registration_probe *theirs)
{
	struct udg_registration_probe *probe = &survey->probe;
	const uint64_t kernel_before = machine_kernel_bytes();
	struct device *device = survey->device;

	probe->max_mr = device->caps.max_regions;
	memcpy(probe->device, device->identity.name, sizeof(probe->device));
	while (probe->regions < survey->capacity) {
		probe->error = add_region(survey);
		if (probe->error < 0 ||
		    (probe->on_progress && probe->on_progress(probe, probe->user)))
			break;
	}
	probe->kernel_bytes = (int64_t)(machine_kernel_bytes() - kernel_before);
	(void)sized_write(theirs, probe, sizeof(*probe), PROBE_NAME, NULL);
	for (uint32_t i = 0; i < probe->regions; i++) {
		device->ops->deregister_memory(device, &survey->samples[i].region);
		munmap(survey->samples[i].memory, probe->region_bytes);
	}
}

int udg_registration_probe(const struct udg_config *config, struct udg_registration_probe *probe,
			   struct udg_error *error)
{
	struct survey survey;
	int result = sized_read(&survey.probe, sizeof(survey.probe), probe, PROBE_NAME, error);

	if (result == 0)
		result = plan(&survey, error);
	if (result < 0)
		return result;
	survey.samples = calloc(survey.capacity, sizeof(*survey.samples));
	if (!survey.samples)
		return error_set(error, -ENOMEM, "out of memory");
	result = open_device(config, &survey.device, error);
	if (result == 0) {
		measure(&survey, probe);
		survey.device->ops->destroy(survey.device);
	}
	free(survey.samples);
	if (result == 0 && survey.probe.error < 0 && survey.probe.limit == UDG_LIMIT_NONE)
		return error_set(
			error, survey.probe.error,
			"cannot register %s on %s: %s. That is no limit on size: check the "
			"kernel's log",
			size_text(survey.probe.region_bytes).text, survey.probe.device,
			error_text(survey.probe.error));
	return result;
}
