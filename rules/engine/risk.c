#include "rules/engine/risk.h"

#include "common/base/text.h"
#include "rules/engine/fingerprint.h"
#include "rules/engine/stored.h"

/* Shares are kept this much finer than they are shown, so that rounding cannot drain them. */
#define FINE 1000000LL
#define WEIGHT_MAX (100000 * 1000LL)
#define SHARE_MAX (2 * WEIGHT_MAX * FINE)
#define SHARES_MAX 32768 /* so that their sum fits */

#define POINT 62 /* fractions have this many bits */
#define ONE (1ULL << POINT)
#define LN_2 0x2c5c85fdf473de6aULL
#define STEP_BITS 4

/* Two to the power of -i/16. */
static const uint64_t steps[1 << STEP_BITS] = {
	0x4000000000000000ULL, 0x3d495f454921b30bULL, 0x3ab031b9f7490e4bULL, 0x383337bb0aa53844ULL,
	0x35d13f32b5a75abdULL, 0x3389230547e12038ULL, 0x3159ca845541b6b7ULL, 0x2f4228e7d6030dafULL,
	0x2d413cccfe779921ULL, 0x2b560fba90a852b1ULL, 0x297fb5aa6c544e3aULL, 0x27bd4c982468446bULL,
	0x260dfc14636e2a5bULL, 0x2470f4dceac470cdULL, 0x22e57078faa2f5b9ULL, 0x216ab0d9f3121ec5ULL,
};

static uint64_t multiply(uint64_t a, uint64_t fraction)
{
	return (uint64_t)((unsigned __int128)a * fraction >> POINT);
}

/* Two to the power of -fraction: a step from the table, and the series of exp for the rest. */
static uint64_t halving(uint64_t fraction)
{
	static const uint64_t terms[] = {
		ONE / 720, ONE / 120, ONE / 24, ONE / 6, ONE / 2, ONE, ONE
	};
	uint64_t x = multiply(fraction % (ONE >> STEP_BITS), LN_2), sum = ONE / 5040;

	for (size_t i = 0; i < ARRAY_SIZE(terms); i++)
		sum = terms[i] - multiply(sum, x);
	return multiply(sum, steps[fraction >> (POINT - STEP_BITS)]);
}

/* The fraction that is left after so long. */
static uint64_t decay(const struct risk *risk, int64_t elapsed)
{
	uint64_t half_life = (uint64_t)risk->half_life, halves = 0, rest = (uint64_t)elapsed;

	if (elapsed <= 0 || !half_life || risk->half_life == DURATION_NEVER)
		return ONE;
	if (rest >= half_life) {
		halves = rest / half_life;
		rest %= half_life;
	}
	if (halves > POINT)
		return 0;
	return halving((uint64_t)(((unsigned __int128)rest << POINT) / half_life)) >> halves;
}

int64_t risk_at(const struct risk *risk, int64_t now)
{
	if (!risk->total)
		return 0;
	return (int64_t)multiply((uint64_t)risk->total, decay(risk, now - risk->anchor)) / FINE;
}

int64_t risk_time_under(const struct risk *risk, int64_t now, int64_t level)
{
	int64_t early = now, late = INT64_MAX;

	if (risk_at(risk, now) < level)
		return now;
	while (late - early > 1) {
		int64_t middle = early + (late - early) / 2;

		if (risk_at(risk, middle) < level)
			late = middle;
		else
			early = middle;
	}
	return late;
}

/* Multiplies every share, and drops those that no longer show. */
static void shares_scale(struct risk *risk, uint64_t factor)
{
	size_t kept = 0;

	risk->total = 0;
	for (size_t i = 0; i < risk->share_count; i++) {
		struct risk_share share = risk->shares[i];

		share.amount = (int64_t)multiply((uint64_t)share.amount, factor);
		if (share.amount < FINE) {
			free(share.rule);
			continue;
		}
		risk->total += share.amount;
		risk->shares[kept++] = share;
	}
	risk->share_count = kept;
}

static void risk_advance(struct risk *risk, int64_t now)
{
	if (now <= risk->anchor)
		return;
	shares_scale(risk, decay(risk, now - risk->anchor));
	risk->anchor = now;
}

void risk_set_half_life(struct risk *risk, int64_t now, int64_t half_life)
{
	if (half_life != risk->half_life)
		risk_advance(risk, now);
	risk->half_life = half_life;
}

static struct risk_share *share_find(const struct risk *risk, const char *rule)
{
	for (size_t i = 0; i < risk->share_count; i++)
		if (streq(risk->shares[i].rule, rule))
			return &risk->shares[i];
	return NULL;
}

static struct risk_share *share_new(struct risk *risk, const char *rule)
{
	risk->shares = xresize(risk->shares, risk->share_count + 1, sizeof(*risk->shares));
	risk->shares[risk->share_count] = (struct risk_share){ .rule = xstrdup(rule) };
	return &risk->shares[risk->share_count++];
}

const char *risk_main_rule(const struct risk *risk)
{
	const struct risk_share *largest = NULL;

	for (size_t i = 0; i < risk->share_count; i++)
		if (!largest || risk->shares[i].amount > largest->amount)
			largest = &risk->shares[i];
	return largest ? largest->rule : NULL;
}

static struct fingerprint subject_key(const char *rule, const char *subject)
{
	uint64_t seed = subject ? hash_bytes(STR_KEY(subject), 0) : 0;
	AUTO(buf_free) struct buf both = { 0 };

	strlist_add(&both, rule);
	if (subject)
		strlist_add(&both, subject);
	return fingerprint_make(hash_bytes(STR_KEY(rule), seed), both.data, both.len);
}

static void subject_remember(struct risk *risk, struct fingerprint key, int64_t time)
{
	int64_t *stored = table_remove(&risk->subjects, KEY(key));

	if (!stored && risk->subjects.count >= RISK_SUBJECTS_MAX)
		stored = table_remove(&risk->subjects, risk->subjects.oldest->key, sizeof(key));
	if (!stored)
		stored = xalloc(sizeof(*stored));
	*stored = time;
	table_put(&risk->subjects, KEY(key), stored);
}

static void subjects_expire(struct risk *risk, int64_t now)
{
	TABLE_EACH(entry, &risk->subjects) {
		if (now - *(const int64_t *)entry->value < risk->half_life)
			return;
		free(table_remove(&risk->subjects, entry->key, entry->key_len));
	}
}

struct risk_charge risk_add(struct risk *risk, int64_t now, const char *rule, const char *subject,
			    int64_t weight)
{
	struct fingerprint key = subject_key(rule, subject), from_version_1 = { .hash = key.hash };
	struct risk_share *share;
	int64_t room, added;

	subjects_expire(risk, now);
	if (weight <= 0 || table_get(&risk->subjects, KEY(key)) ||
	    table_get(&risk->subjects, KEY(from_version_1)))
		return (struct risk_charge){ 0 };
	risk_advance(risk, now);
	share = share_find(risk, rule);
	if (!share && risk->share_count >= SHARES_MAX)
		return (struct risk_charge){ 0 };
	if (!share)
		share = share_new(risk, rule);
	weight = MIN(weight, WEIGHT_MAX) * FINE;
	room = MAX(2 * weight - share->amount, 0);
	added = MIN(weight, room);
	share->amount += added;
	risk->total += added;
	subject_remember(risk, key, now);
	return (struct risk_charge){ .added = added / FINE, .full = added == room };
}

void risk_take_back(struct risk *risk, int64_t now, const char *rule, int64_t amount, int64_t added)
{
	uint64_t left =
		multiply((uint64_t)(MIN(amount, WEIGHT_MAX) * FINE), decay(risk, now - added));
	struct risk_share *share;

	risk_advance(risk, now);
	share = share_find(risk, rule);
	if (!share)
		return;
	share->amount -= MIN(share->amount, (int64_t)left);
	shares_scale(risk, ONE);
}

void risk_lower(struct risk *risk, int64_t now, int64_t level)
{
	risk_advance(risk, now);
	if (risk->total / FINE <= level)
		return;
	level *= FINE;
	shares_scale(risk, (uint64_t)(((unsigned __int128)level << POINT) / (uint64_t)risk->total));
	/* What rounding took goes to one share, so that the total is the level exactly. */
	if (risk->share_count && level - risk->total <= SHARE_MAX - risk->shares[0].amount) {
		risk->shares[0].amount += level - risk->total;
		risk->total = level;
	}
}

void risk_free(struct risk *risk)
{
	for (size_t i = 0; i < risk->share_count; i++)
		free(risk->shares[i].rule);
	free(risk->shares);
	table_free(&risk->subjects, free);
}

void risk_save(const struct risk *risk, struct buf *out)
{
	save_int(out, risk->half_life);
	save_int(out, risk->anchor);
	buf_add_varint(out, risk->share_count);
	for (size_t i = 0; i < risk->share_count; i++) {
		save_str(out, risk->shares[i].rule);
		save_int(out, risk->shares[i].amount);
	}
	buf_add_varint(out, risk->subjects.count);
	TABLE_EACH(entry, &risk->subjects) {
		struct fingerprint key;

		memcpy(&key, entry->key, sizeof(key));
		buf_add_varint(out, key.hash);
		fingerprint_save_digest(&key, out);
		save_int(out, *(const int64_t *)entry->value);
	}
}

void risk_load(struct risk *risk, struct cursor *in, int version)
{
	risk->half_life = load_int(in, INT64_MAX);
	risk->anchor = load_int(in, INT64_MAX);
	for (size_t left = load_count(in, SHARES_MAX); left && !in->bad; left--) {
		struct risk_share *share = share_new(risk, load_str(in));

		share->amount = load_int(in, SHARE_MAX);
		risk->total += share->amount;
	}
	for (size_t left = load_count(in, RISK_SUBJECTS_MAX); left && !in->bad; left--) {
		struct fingerprint key = fingerprint_load(cursor_varint(in), in, version);

		subject_remember(risk, key, load_int(in, INT64_MAX));
	}
}
