/* The udp device: UD semantics over a UDP socket, for machines with no RDMA device. */
#ifndef UDGRAM_DEVICE_UDP_UDP_H
#define UDGRAM_DEVICE_UDP_UDP_H

#include "transport/device/device.h"

device_open_fn udp_device_open;

#endif
