/* Threads that leave signals to the main one. */
#pragma once

#include <pthread.h>

int thread_start(pthread_t *thread, void *(*run)(void *), void *context);
