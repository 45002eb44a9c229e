/* LOCK(&mutex); holds the mutex until the end of the scope. */
#pragma once

#include <pthread.h>

#include "common/base/util.h"

DEFINE_AUTO(pthread_mutex_t *, pthread_mutex_unlock)

#define LOCK(mutex)                       \
	UNUSED AUTO(pthread_mutex_unlock) \
	pthread_mutex_t *locked_ = (pthread_mutex_lock(mutex), mutex)
