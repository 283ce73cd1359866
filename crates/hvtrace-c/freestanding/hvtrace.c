/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The freestanding tracer: compile this file, with the folder `include` on the include path.
 *
 * It calls no library, allocates nothing and never recurses. It also avoids division and long shifts,
 * for which small processors would need the compiler's run-time library. docs/reference/format-pool.md gives
 * the layout and the protocol, which the Rust tracer shares. In order:
 *
 *     shared words, text, the schema, the layout, settings, the pool, the writer, the stream
 */
#include "hvtrace/expand.h"
#include "hvtrace/pool.h"
#include "hvtrace/stream.h"

#if HVTRACE_ENABLED

HVTRACE_ASSERT_(sizeof(uintptr_t) >= 4U, "a commit word needs 32 bits")

/* For helpers with many callers. None is on the fast path, and a copy in each would add a third. */
#ifdef __GNUC__
#define NOT_INLINED __attribute__((__noinline__))
#else
#define NOT_INLINED
#endif

/* Places in a pool, in words. */
#define HEADER_VERSION 2U
#define HEADER_CRC 3U
#define HEADER_RINGS 4U
#define HEADER_CHUNKS 5U
#define HEADER_CHUNK_BYTES 6U
#define HEADER_PAGE_BYTES 7U
#define HEADER_SCHEMA_BYTES 8U
#define HEADER_ID_LIMIT 9U
#define HEADER_POLICY 10U
#define HEADER_CONTROL 11U
#define HEADER_HZ 14U
#define HEADER_SCHEMA_CRC 16U
#define HEADER_IS_KERNEL 17U
#define HEADER_CREATED 18U
#define HEADER_CLOCK 20U
#define HEADER_PROVIDER 24U
#define HEADER_WORDS 48U
#define STATUS_CLOSED 48U
#define STATUS_FLUSHES 49U
#define STATUS_RINGLESS 50U
#define SCHEMA 64U

/* Places in a ring's descriptor. A cursor has the same size. */
#define DESCRIPTOR_HEAD 0U
#define DESCRIPTOR_NESTED 1U
#define DESCRIPTOR_OWNER 2U
#define DESCRIPTOR_DROPS 8U
#define DESCRIPTOR_WRAPPED 19U
#define DESCRIPTOR_WORDS 32U
#define DROP_WORDS 5U

/* Places in a chunk. */
#define CHUNK_COMMIT 0U
#define CHUNK_TAG 1U
#define CHUNK_OWNER 2U
#define CHUNK_RECORDS 8U

#define MARK_WORDS 7U
#define MARK_HEADER 0x7000U
#define OWNER_CPU 1U
#define MAX_EVENT_ID 4095U

/* Places in an entry of settings. Only a kernel's has the last two, before the events' switches. */
#define SETTINGS_MASK 2U
#define SETTINGS_STOPPED 4U
#define SETTINGS_TASKS 5U
#define TASK_WORDS 17U
#define MAX_TASK_RULES 8U
#define BITMAP_WORDS 128U
#define HISTORY_SLOTS 32U

#define CONTROL_SHARED 0U
#define CONTROL_MAILBOX 1U
#define CONTROL_LOCKED 2U

struct hvtrace_wraps hvtrace_native_wraps_;

/* ======== Shared words. Each is little-endian, and is loaded and stored whole. ======== */

static uint32_t load(const volatile uint32_t *word)
{
    return hvtrace_little_(*word);
}

static uint32_t load_acquire(const volatile uint32_t *word)
{
    uint32_t value = load(word);
    HVTRACE_ACQUIRE_FENCE_();
    return value;
}

static uint64_t load_long(const volatile uint32_t *words)
{
    uint32_t low = load(&words[0]);
    return ((uint64_t)load(&words[1]) << 32) | low;
}

static void store(volatile uint32_t *word, uint32_t value)
{
    *word = hvtrace_little_(value);
}

static void store_release(volatile uint32_t *word, uint32_t value)
{
    HVTRACE_STORE_RELEASE_(word, hvtrace_little_(value));
}

static void store_long(volatile uint32_t *words, uint64_t value)
{
    store(&words[0], (uint32_t)value);
    store(&words[1], (uint32_t)(value >> 32));
}

/* `volatile` also keeps the compiler from turning these loops into calls of memset and memcpy. */
static NOT_INLINED void clear(volatile uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        words[i] = 0;
    }
}

static NOT_INLINED void clear_bytes(void *object, size_t size)
{
    volatile uint8_t *bytes = (volatile uint8_t *)object;
    for (size_t i = 0; i < size; i++) {
        bytes[i] = 0;
    }
}

static NOT_INLINED void copy(volatile uint32_t *to, const volatile uint32_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        to[i] = from[i];
    }
}

/* Stores `wanted` if the word still holds `expected`. It orders nothing, and may fail for no reason. */
static bool exchange(volatile uint32_t *word, uint32_t expected, uint32_t wanted)
{
#if defined(__GNUC__) && defined(__aarch64__)
    /* The builtin would call the compiler's library, to choose between two sets of instructions. */
    uint32_t failed;
    __asm__ __volatile__("ldxr %w0, %1\n\teor %w0, %w0, %w2\n\tcbnz %w0, 1f\n\tstxr %w0, %w3, %1\n1:"
                         : "=&r"(failed), "+Q"(*word)
                         : "r"(expected), "r"(wanted));
    return failed == 0U;
#elif defined(__GNUC__) && defined(__GCC_ATOMIC_INT_LOCK_FREE) && (__GCC_ATOMIC_INT_LOCK_FREE == 2)
    uint32_t found = expected;
    return __atomic_compare_exchange_n(word, &found, wanted, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
#else
    /* With no such instruction, a count is one short if its increment is interrupted by another. */
    (void)expected;
    *word = wanted;
    return true;
#endif
}

/* Adds one atomically, and returns the sum. */
static NOT_INLINED uint32_t increment(volatile uint32_t *word)
{
    uint32_t found;
    uint32_t sum;
    do {
        found = *word;
        sum = hvtrace_little_(found) + 1U;
    } while (!exchange(word, found, hvtrace_little_(sum)));
    return sum;
}

/* Divides `*number` by a divisor of at most 2^31, bit by bit, and returns the remainder. */
static NOT_INLINED uint32_t divide(uint64_t *number, uint32_t divisor)
{
    uint32_t remainder = 0;
    for (uint32_t bit = 0; bit < 64U; bit++) {
        remainder = (remainder << 1) | (uint32_t)(*number >> 63);
        *number <<= 1;
        if (remainder >= divisor) {
            remainder -= divisor;
            *number |= 1U;
        }
    }
    return remainder;
}

/* How many steps lead from chunk number `from`, which may be any word, to chunk number `to`. */
static NOT_INLINED uint32_t distance(uint32_t from, uint32_t to, uint32_t wrap)
{
    uint32_t start = from;
    while (start >= wrap) {
        start -= wrap;
    }
    return (to >= start) ? (to - start) : ((to + wrap) - start);
}

/* The CRC-32 of zlib. It has no table, to stay small. */
static NOT_INLINED uint32_t crc32_of(const uint32_t *words, size_t size)
{
    const volatile uint8_t *bytes = (const volatile uint8_t *)words;
    uint32_t crc = 0xffffffffU;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (uint32_t bit = 0; bit < 8U; bit++) {
            crc = (crc >> 1) ^ (0xedb88320U & (0U - (crc & 1U)));
        }
    }
    return ~crc;
}

/* ======== Text, for the pool's schema and for messages ======== */

/* Bytes past `room` are counted but not stored. */
struct output {
    volatile char *bytes;
    size_t room;
    size_t length;
};

static NOT_INLINED void put_char(struct output *out, char character)
{
    if (out->length < out->room) {
        out->bytes[out->length] = character;
    }
    out->length++;
}

static NOT_INLINED void put_number(struct output *out, uint64_t number)
{
    char digits[20];
    size_t count = 0;
    uint64_t rest = number;
    do {
        digits[count] = (char)('0' + (int)divide(&rest, 10U));
        count++;
    } while (rest != 0U);
    while (count > 0U) {
        count--;
        put_char(out, digits[count]);
    }
}

/* Empties the caller's message, and points `out` at it. */
static void begin_message(struct output *out, struct hvtrace_error *error)
{
    out->bytes = NULL;
    out->room = 0;
    out->length = 0;
    if (error != NULL) {
        out->bytes = error->message;
        out->room = sizeof(error->message) - 1U;
    }
}

/* Adds to a message, with `number` in place of a `%`. It returns false, for its caller to return. */
static NOT_INLINED bool complain(struct output *message, const char *text, size_t number)
{
    for (size_t i = 0; text[i] != '\0'; i++) {
        if (text[i] == '%') {
            put_number(message, number);
        } else {
            put_char(message, text[i]);
        }
    }
    if (message->bytes != NULL) {
        message->bytes[(message->length < message->room) ? message->length : message->room] = '\0';
    }
    return false;
}

/* ======== The schema ======== */

/*
 * The compiler has checked each block of events, and has worked out what the tracer needs to know of
 * it, so no text is parsed here. These are the control characters of a template: see expand.h.
 */
#define NUMBER '\1'
#define TEMPLATE '\2'
#define EVENT_FACTS '\3'
#define GROUP_FACTS '\4'

/* A place in one part of a schema. `numbers` is NULL if the part is plain text. */
struct scanner {
    const char *text;
    const uint8_t *numbers;
};

/* What a pass over the schema is given, and what it finds. */
struct schema_pass {
    struct output text;
    /* The groups that are declared. Events are checked against those of an earlier pass. */
    uint64_t groups;
    uint32_t id_limit;
    /* If not NULL, this pass checks the events and says here what is wrong. */
    struct output *message;
    uint32_t max_field_bytes;
    /* If not NULL, this pass notes each event's group here. */
    uint8_t *group_of_id;
};

static NOT_INLINED uint64_t peek_number(const struct scanner *scanner)
{
    uint64_t number = 0;
    for (uint32_t i = 8; i > 0U; i--) {
        number = (number << 8) | scanner->numbers[i - 1U];
    }
    return number;
}

/* Writes a line without its end, and moves to the next. */
static NOT_INLINED void put_line(struct output *out, struct scanner *scanner)
{
    while (*scanner->text != '\0') {
        const char character = *scanner->text;
        scanner->text++;
        if (character == '\n') {
            break;
        }
        if ((scanner->numbers == NULL) || ((uint8_t)character > (uint8_t)GROUP_FACTS)) {
            put_char(out, character);
        } else {
            if (character == NUMBER) {
                put_number(out, peek_number(scanner));
            }
            scanner->numbers = &scanner->numbers[8];
        }
    }
}

static void enter_part(struct scanner *scanner, const char *part)
{
    scanner->text = (part != NULL) ? part : "";
    scanner->numbers = NULL;
    if (scanner->text[0] == TEMPLATE) {
        size_t length = 0;
        /* `volatile`, or the compiler would call strlen. */
        while (((const volatile char *)part)[length] != '\0') {
            length++;
        }
        scanner->numbers = (const uint8_t *)&part[length + 1U];
        scanner->text = &part[sizeof(HVTRACE_TEMPLATE_) - 1U];
    }
}

/* Takes the facts of an event, and returns what is wrong with it or NULL. */
static const char *take_event(struct schema_pass *pass, uint64_t facts)
{
    const uint32_t id = (uint32_t)facts & MAX_EVENT_ID;
    const uint32_t group = (uint32_t)facts >> 16;
    const uint32_t field_bytes = (uint32_t)(facts >> 32);
    const uint32_t declared = (uint32_t)((group < 32U) ? pass->groups : (pass->groups >> 32));

    if (id >= pass->id_limit) {
        pass->id_limit = id + 1U;
    }
    if (pass->message == NULL) {
        return NULL;
    }
    if (((declared >> (group % 32U)) & 1U) == 0U) {
        return "`: the event's group is not declared";
    }
    if (field_bytes > pass->max_field_bytes) {
        return "`: it does not fit the chunk size";
    }
    if (pass->group_of_id != NULL) {
        if (pass->group_of_id[id] != 0U) {
            return "`: another event has this id";
        }
        pass->group_of_id[id] = (uint8_t)(group + 1U);
    }
    return NULL;
}

/* Writes the schema's text to `pass->text`. Returns false if it checks an event that is wrong. */
static NOT_INLINED bool pass_over_schema(const struct hvtrace_config *config, struct schema_pass *pass)
{
    struct scanner scanner;

    pass->text.length = 0;
    for (size_t part = 0; part < (sizeof(config->schema) / sizeof(config->schema[0])); part++) {
        enter_part(&scanner, config->schema[part]);
        while (*scanner.text != '\0') {
            const char kind = (scanner.numbers != NULL) ? *scanner.text : '\0';
            const char *problem = (kind == EVENT_FACTS) ? take_event(pass, peek_number(&scanner)) : NULL;
            if (problem != NULL) {
                put_char(pass->message, '`');
                put_line(pass->message, &scanner);
                return complain(pass->message, problem, 0);
            }
            if (kind == GROUP_FACTS) {
                pass->groups |= peek_number(&scanner);
            }
            put_line(&pass->text, &scanner);
            put_char(&pass->text, '\n');
        }
    }
    return true;
}

/* ======== The layout ======== */

#define MAX_CHUNKS 0x100000U
#define MAX_SCHEMA_BYTES 0x400000U

static const char bad_argument[] = "an argument is NULL or misaligned";

static uint32_t or_default(uint32_t value, uint32_t otherwise)
{
    return (value != 0U) ? value : otherwise;
}

/* `unit` is a power of two. */
static uint64_t round_up(uint64_t words, uint32_t unit)
{
    const uint32_t below = unit - 1U;
    return (words + below) & ~(uint64_t)below;
}

/* The words of an entry of settings that come before the events' own switches. */
static uint32_t fixed_settings_words(bool is_kernel)
{
    return is_kernel ? (SETTINGS_TASKS + TASK_WORDS) : SETTINGS_STOPPED;
}

/* Places the parts of the pool, and returns its size in words. That may exceed the address space. */
static NOT_INLINED uint64_t place_parts(struct hvtrace_layout_ *layout, bool shared_switches)
{
    const uint32_t table_words = layout->rings * DESCRIPTOR_WORDS;
    const uint32_t mailbox_words = 1U + (2U * layout->settings_words);
    const uint32_t switches_words = (uint32_t)(sizeof(struct hvtrace_switches) / 4U);
    uint64_t at = round_up(SCHEMA + ((layout->schema_bytes + 3U) / 4U), DESCRIPTOR_WORDS);

    layout->descriptors = (size_t)at;
    at += table_words;
    layout->history = (size_t)at;
    at = round_up(at + (1U + (HISTORY_SLOTS * layout->settings_words)), layout->page_words);
    layout->first_chunk = (size_t)at;
    at += (uint64_t)(layout->rings * layout->chunk_words) * layout->chunks;
    at = round_up(at, layout->page_words);
    layout->cursors = (size_t)at;
    at = round_up(at + table_words, layout->page_words);
    layout->control = (size_t)at;
    at = round_up(at + (shared_switches ? switches_words : mailbox_words), layout->page_words);
    layout->end = (size_t)at;
    return at;
}

/* Returns what is wrong with the configuration, apart from its schema, or NULL. */
static const char *take_config(const struct hvtrace_config *config, struct hvtrace_layout_ *layout)
{
    const uint32_t chunk_bytes = or_default(config->chunk_bytes, 4096U);
    const uint32_t page_bytes = or_default(config->page_bytes, 4096U);

    for (size_t i = 0; i < (sizeof(config->reserved_) / sizeof(config->reserved_[0])); i++) {
        if (config->reserved_[i] != 0U) {
            return "the configuration must start as zeros";
        }
    }
    if ((config->name == NULL) || (config->name[0] == '\0')) {
        return "it needs a `name`";
    }
    if (config->policy > (uint32_t)HVTRACE_DISCARD) {
        return "bad `policy`; only processes can wait";
    }
    if (config->shared_switches && (config->mailbox || (config->describe != NULL))) {
        return "`shared_switches` excludes `mailbox` and `describe`";
    }
    if ((config->rings > 0x10000U) || (config->chunks == 1U) || (config->chunks > MAX_CHUNKS)) {
        return "`rings` is 1 to 2^16, `chunks` 2 to 2^20";
    }
    if ((chunk_bytes < 128U) || (chunk_bytes > 0x20000U) || ((chunk_bytes % 64U) != 0U)) {
        return "the chunk size is a multiple of 64, 128 to 2^17";
    }
    if ((page_bytes < 64U) || (page_bytes > 0x200000U) || ((page_bytes & (page_bytes - 1U)) != 0U)) {
        return "the page size is a power of two, 64 to 2^21";
    }
    layout->rings = or_default(config->rings, 1U);
    layout->chunks = or_default(config->chunks, 2U);
    layout->chunk_words = chunk_bytes / 4U;
    layout->page_words = page_bytes / 4U;
    return NULL;
}

/* Checks the configuration and lays its pool out. It leaves `pass` ready to check the events. */
static bool plan(const struct hvtrace_config *config, struct hvtrace_layout_ *layout,
                 struct schema_pass *pass, struct output *message)
{
    const char *problem = (config == NULL) ? bad_argument : take_config(config, layout);

    if (problem != NULL) {
        return complain(message, problem, 0);
    }
    clear_bytes(pass, sizeof(*pass));
    (void)pass_over_schema(config, pass);
    pass->message = message;
    pass->max_field_bytes = (layout->chunk_words - (CHUNK_RECORDS + MARK_WORDS + 2U)) * 4U;

    layout->schema_bytes = (uint32_t)pass->text.length;
    layout->id_limit = pass->id_limit;
    layout->settings_words =
        fixed_settings_words(config->describe != NULL) + ((layout->id_limit + 31U) / 32U);
    if ((pass->text.length > MAX_SCHEMA_BYTES) ||
        (place_parts(layout, config->shared_switches) > (~(size_t)0 / 8U))) {
        return complain(message, "the pool is too large", 0);
    }
    return true;
}

/* Gives each ring as many chunks as fit. The size grows with their number, so go bit by bit. */
static void fit(struct hvtrace_layout_ *layout, bool shared_switches, size_t words)
{
    for (uint32_t more = MAX_CHUNKS / 2U; more > 0U; more /= 2U) {
        layout->chunks += more;
        if ((layout->chunks > MAX_CHUNKS) || (place_parts(layout, shared_switches) > words)) {
            layout->chunks -= more;
        }
    }
    (void)place_parts(layout, shared_switches);
}

size_t hvtrace_pool_bytes(const struct hvtrace_config *config, struct hvtrace_error *error)
{
    struct hvtrace_layout_ layout;
    struct schema_pass pass;
    struct output message;

    begin_message(&message, error);
    if (!plan(config, &layout, &pass, &message) || !pass_over_schema(config, &pass)) {
        return 0;
    }
    return layout.end * 4U;
}

/* ======== Settings. A change edits the switches, and then calls `apply`. ======== */

static bool is_made(const struct hvtrace_pool *pool)
{
    return (pool != NULL) && (pool->switches_ != NULL);
}

static bool is_kernel(const struct hvtrace_pool *pool)
{
    return is_made(pool) && (pool->describe_ != NULL);
}

/* Entry `number` of the history. */
static NOT_INLINED uint32_t *history_entry(const struct hvtrace_pool *pool, uint32_t number)
{
    const struct hvtrace_layout_ *layout = &pool->layout_;
    return &pool->memory_[layout->history + 1U + ((number % HISTORY_SLOTS) * layout->settings_words)];
}

/* Works out the one bit of each event that logging tests. */
static void enable_events(struct hvtrace_switches *switches)
{
    const volatile uint8_t *groups = (const volatile uint8_t *)switches->groups_;
    const bool is_stopped = load(&switches->is_stopped_) != 0U;

    store_long(switches->mask_, is_stopped ? 0U : load_long(switches->chosen_mask_));
    for (uint32_t word = 0; word < BITMAP_WORDS; word++) {
        uint32_t in_mask = 0;
        for (uint32_t bit = 0; bit < 32U; bit++) {
            /* Shared switches may hold any byte. */
            const uint32_t group = (uint32_t)groups[(word * 32U) + bit] - 1U;
            if ((group < 64U) && hvtrace_bit_(switches->mask_, group)) {
                in_mask |= (uint32_t)1 << bit;
            }
        }
        store(&switches->enabled_[word], in_mask & ~load(&switches->off_[word]));
    }
}

/* Puts the switches in force, and notes in the history that they hold from `now`. */
static void publish_settings(struct hvtrace_pool *pool, uint64_t now)
{
    struct hvtrace_switches *switches = pool->switches_;
    const uint32_t fixed_words = fixed_settings_words(pool->describe_ != NULL);
    uint32_t *count = &pool->memory_[pool->layout_.history];
    uint32_t *entry;

    if (pool->control_ == CONTROL_SHARED) {
        /* Readers add to the history too. Partner: their store of the count. */
        pool->changes_ = load_acquire(count);
        /* No reader can stop the pool or filter it, whatever has been written there. */
        store(&switches->is_stopped_, 0);
        clear(switches->tasks_, TASK_WORDS);
    }
    enable_events(switches);

    /* Partner: a reader's fence after its copy. If it saw a new word, it sees the last count. */
    HVTRACE_RELEASE_FENCE_();
    entry = history_entry(pool, pool->changes_);
    store_long(entry, now);
    copy(&entry[SETTINGS_MASK], switches->chosen_mask_, 2U);
    if (pool->describe_ != NULL) {
        entry[SETTINGS_STOPPED] = switches->is_stopped_;
        copy(&entry[SETTINGS_TASKS], switches->tasks_, TASK_WORDS);
    }
    copy(&entry[fixed_words], switches->off_, pool->layout_.settings_words - fixed_words);
    pool->changes_++;
    /* Partner: a reader's load of the count. */
    store_release(count, pool->changes_);
}

static NOT_INLINED void apply(struct hvtrace_pool *pool)
{
    publish_settings(pool, pool->now_());
    if (pool->describe_ != NULL) {
        if (load(&pool->switches_->is_stopped_) != 0U) {
            hvtrace_pool_flush(pool);
        } else {
            pool->describe_();
        }
    }
}

uint64_t hvtrace_pool_mask(const struct hvtrace_pool *pool)
{
    return is_made(pool) ? load_long(pool->switches_->chosen_mask_) : 0U;
}

void hvtrace_pool_set_mask(struct hvtrace_pool *pool, uint64_t mask)
{
    if (is_made(pool)) {
        store_long(pool->switches_->chosen_mask_, mask);
        apply(pool);
    }
}

void hvtrace_pool_switch(struct hvtrace_pool *pool, uint32_t id, bool on)
{
    if (is_made(pool) && (id <= MAX_EVENT_ID)) {
        uint32_t *word = &pool->switches_->off_[id / 32U];
        const uint32_t bit = (uint32_t)1 << (id % 32U);
        store(word, on ? (load(word) & ~bit) : (load(word) | bit));
        apply(pool);
    }
}

/* A filter is its number of rules, plus bit 8 + n if rule n excludes; then pairs of pid and tid. */
int hvtrace_pool_set_tasks(struct hvtrace_pool *pool, const struct hvtrace_task_rule *rules, size_t count)
{
    uint32_t *words;
    uint32_t head = (uint32_t)count;

    if (!is_kernel(pool) || (count > MAX_TASK_RULES) || ((rules == NULL) && (count > 0U))) {
        return -1;
    }
    words = pool->switches_->tasks_;
    for (uint32_t i = 0; i < count; i++) {
        store(&words[1U + (2U * i)], rules[i].pid);
        store(&words[2U + (2U * i)], rules[i].tid);
        head |= rules[i].exclude ? ((uint32_t)0x100 << i) : 0U;
    }
    store(&words[0], head);
    clear(&words[1U + (2U * count)], 2U * (MAX_TASK_RULES - count));
    apply(pool);
    return 0;
}

bool hvtrace_selects_(const struct hvtrace_switches *switches, uint32_t pid, uint32_t tid)
{
    const uint32_t *words = switches->tasks_;
    const uint32_t head = load(&words[0]);
    const uint32_t count = head & 0xffU;
    /* A task that no rule matches is taken only if there is no rule, or the first excludes. */
    bool is_selected = (count == 0U) || ((head & 0x100U) != 0U);

    for (uint32_t i = 0; (i < count) && (i < MAX_TASK_RULES); i++) {
        const bool takes = (head & ((uint32_t)0x100 << i)) == 0U;
        const uint32_t rule_tid = load(&words[2U + (2U * i)]);
        /* A whole process is taken if any of its threads is, and left out only if all are. */
        const bool has_thread =
            (rule_tid == tid) || (rule_tid == HVTRACE_ANY_THREAD) || (takes && (tid == HVTRACE_ANY_THREAD));
        if (has_thread && (load(&words[1U + (2U * i)]) == pid)) {
            is_selected = takes;
        }
    }
    return is_selected;
}

static NOT_INLINED int set_stopped(struct hvtrace_pool *pool, uint32_t is_stopped)
{
    if (!is_kernel(pool)) {
        return -1;
    }
    store(&pool->switches_->is_stopped_, is_stopped);
    apply(pool);
    return 0;
}

int hvtrace_pool_start(struct hvtrace_pool *pool)
{
    return set_stopped(pool, 0U);
}

int hvtrace_pool_stop(struct hvtrace_pool *pool)
{
    return set_stopped(pool, 1U);
}

/* Sets the switches from an entry of settings. */
static void take_settings(const struct hvtrace_pool *pool, const uint32_t *entry)
{
    struct hvtrace_switches *switches = pool->switches_;
    const uint32_t fixed_words = fixed_settings_words(pool->describe_ != NULL);

    copy(switches->chosen_mask_, &entry[SETTINGS_MASK], 2U);
    if (pool->describe_ != NULL) {
        store(&switches->is_stopped_, (load(&entry[SETTINGS_STOPPED]) != 0U) ? 1U : 0U);
        copy(switches->tasks_, &entry[SETTINGS_TASKS], TASK_WORDS);
    }
    clear(switches->off_, BITMAP_WORDS);
    copy(switches->off_, &entry[fixed_words], pool->layout_.settings_words - fixed_words);
}

bool hvtrace_pool_poll(struct hvtrace_pool *pool)
{
    const uint32_t *mailbox;
    uint32_t *staged;
    uint32_t count;

    if (!is_made(pool) || (pool->control_ != CONTROL_MAILBOX)) {
        return false;
    }
    mailbox = &pool->memory_[pool->layout_.control];
    /* Partner: the reader's store of the count. */
    count = load_acquire(mailbox);
    if (count == pool->requests_) {
        return false;
    }
    /*
     * A request is too large for the stack, and must not be used until it is known to be whole. So it
     * waits in the history's next entry, which readers do not look at yet. Partner: as in
     * publish_settings.
     */
    HVTRACE_RELEASE_FENCE_();
    staged = history_entry(pool, pool->changes_);
    copy(staged, &mailbox[1U + (((count - 1U) % 2U) * pool->layout_.settings_words)],
         pool->layout_.settings_words);
    /* Partner: the reader's fence before it fills an entry. */
    HVTRACE_ACQUIRE_FENCE_();
    if (load(mailbox) != count) {
        return false;
    }
    pool->requests_ = count;
    take_settings(pool, staged);
    apply(pool);
    return true;
}

/* ======== The pool ======== */

/* Stores a name in words that are zero, cut to whole characters. */
static NOT_INLINED void store_name(uint32_t *words, const char *name, size_t limit)
{
    volatile char *bytes = (volatile char *)words;
    const size_t size = hvtrace_text_size_(name, limit);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = name[i];
    }
}

/* Stores all of the header but the first word of the magic. The schema is in place. */
static void store_header(const struct hvtrace_pool *pool, const struct hvtrace_config *config, uint64_t now)
{
    const struct hvtrace_layout_ *layout = &pool->layout_;
    const char *clock = config->clock.name;
    uint32_t *header = pool->memory_;

    store(&header[1], 0x4c4f4f50U); /* "POOL" */
    store(&header[HEADER_VERSION], 1U);
    store(&header[HEADER_RINGS], layout->rings);
    store(&header[HEADER_CHUNKS], layout->chunks);
    store(&header[HEADER_CHUNK_BYTES], layout->chunk_words * 4U);
    store(&header[HEADER_PAGE_BYTES], layout->page_words * 4U);
    store(&header[HEADER_SCHEMA_BYTES], layout->schema_bytes);
    store(&header[HEADER_ID_LIMIT], layout->id_limit);
    store(&header[HEADER_POLICY], pool->policy_);
    store(&header[HEADER_CONTROL], pool->control_);
    store_long(&header[HEADER_HZ], pool->hz_);
    store(&header[HEADER_SCHEMA_CRC], crc32_of(&header[SCHEMA], layout->schema_bytes));
    store(&header[HEADER_IS_KERNEL], (pool->describe_ != NULL) ? 1U : 0U);
    store_long(&header[HEADER_CREATED], now);
    store_name(&header[HEADER_CLOCK], ((clock == NULL) || (clock[0] == '\0')) ? "custom" : clock, 16U);
    store_name(&header[HEADER_PROVIDER], config->name, 64U);
    store(&header[HEADER_CRC], crc32_of(&header[HEADER_RINGS], (HEADER_WORDS - HEADER_RINGS) * 4U));
}

static void take_handle(struct hvtrace_pool *pool, const struct hvtrace_config *config)
{
    uint64_t half_range = 0x80000000U;

    pool->now_ = config->clock.now;
    pool->hz_ = config->clock.hz;
    pool->describe_ = config->describe;
    pool->wrap_ = 0x80000000U - divide(&half_range, pool->layout_.chunks);
    pool->policy_ = config->policy;
    pool->control_ = config->mailbox ? CONTROL_MAILBOX : CONTROL_LOCKED;
    if (config->shared_switches) {
        pool->control_ = CONTROL_SHARED;
    }
}

/* Lays the pool out in `bytes` bytes, clears it, and stores its schema. Returns its switches, or NULL. */
static struct hvtrace_switches *prepare(struct hvtrace_pool *pool, const struct hvtrace_config *config,
                                        struct hvtrace_switches *own_switches, size_t bytes,
                                        struct output *message)
{
    struct hvtrace_layout_ *layout = &pool->layout_;
    struct hvtrace_switches *switches = own_switches;
    struct schema_pass pass;

    if (!plan(config, layout, &pass, message)) {
        return NULL;
    }
    if (config->clock.now == NULL) {
        (void)complain(message, "it needs a `clock`", 0);
        return NULL;
    }
    if (layout->end > (bytes / 4U)) {
        (void)complain(message, "% bytes are needed, ", layout->end * 4U);
        (void)complain(message, "but there are only %", bytes);
        return NULL;
    }
    if (config->chunks == 0U) {
        fit(layout, config->shared_switches, bytes / 4U);
    }
    if (config->shared_switches) {
        switches = (struct hvtrace_switches *)(void *)&pool->memory_[layout->control];
    }
    clear(pool->memory_, layout->end);
    clear_bytes(switches, sizeof(*switches));
    pass.text.bytes = (char *)&pool->memory_[SCHEMA];
    pass.text.room = layout->schema_bytes;
    pass.group_of_id = (uint8_t *)switches->groups_;
    return pass_over_schema(config, &pass) ? switches : NULL;
}

int hvtrace_pool_create(struct hvtrace_pool *pool, const struct hvtrace_config *config,
                        struct hvtrace_switches *switches, void *memory, size_t bytes,
                        struct hvtrace_error *error)
{
    struct hvtrace_switches *in_use;
    struct output message;
    uint64_t now;

    begin_message(&message, error);
    if (pool != NULL) {
        clear_bytes(pool, sizeof(*pool));
    }
    if ((pool == NULL) || (config == NULL) || ((switches == NULL) && !config->shared_switches) ||
        (memory == NULL) || (((uintptr_t)memory % 4U) != 0U)) {
        (void)complain(&message, bad_argument, 0);
        return -1;
    }
    pool->memory_ = (uint32_t *)memory;
    in_use = prepare(pool, config, switches, bytes, &message);
    if (in_use == NULL) {
        return -1;
    }
    take_handle(pool, config);
    now = pool->now_();
    store_header(pool, config, now);
    store_long(in_use->chosen_mask_, ~config->groups_off);
    pool->switches_ = in_use;
    /* `describe` is not called: there is no writer yet. */
    publish_settings(pool, now);
    /* Last, so that nobody finds half a pool. Partner: a reader's load of the magic. */
    store_release(&pool->memory_[0], 0x52545648U); /* "HVTR" */
    return 0;
}

void hvtrace_pool_flush(struct hvtrace_pool *pool)
{
    if (is_made(pool)) {
        pool->flushes_++;
        /* Partner: a recorder's load, after which it reads the rings. */
        store_release(&pool->memory_[STATUS_FLUSHES], pool->flushes_);
    }
}

void hvtrace_pool_count_lost(const struct hvtrace_pool *pool)
{
    if (is_made(pool)) {
        uint32_t *count = &pool->memory_[STATUS_RINGLESS];
        if (increment(&count[0]) == 0U) {
            (void)increment(&count[1]);
        }
    }
}

void hvtrace_pool_pages(const struct hvtrace_pool *pool, struct hvtrace_pages *pages)
{
    if (pages != NULL) {
        const bool exists = is_made(pool);
        pages->cursors = exists ? (pool->layout_.cursors * 4U) : 0U;
        pages->mailbox = exists ? (pool->layout_.control * 4U) : 0U;
        pages->end = exists ? (pool->layout_.end * 4U) : 0U;
    }
}

void hvtrace_pool_close(struct hvtrace_pool *pool)
{
    if (is_made(pool)) {
        /* Partner: a reader's load, after which it reads the rings for the last time. */
        store_release(&pool->memory_[STATUS_CLOSED], 1U);
    }
}

/* ======== The writer. Of the pool it reads only the cursor, to tell whether the ring is full. ======== */

/* An epoch that sends the next event down the slow path, to write a mark first. */
#define NO_EPOCH (~(uintptr_t)0)

static uint32_t *descriptor_of(const struct hvtrace_pool *pool, uint32_t ring)
{
    return &pool->memory_[pool->layout_.descriptors + (ring * DESCRIPTOR_WORDS)];
}

static uint32_t *cursor_of(const struct hvtrace_pool *pool, uint32_t ring)
{
    return &pool->memory_[pool->layout_.cursors + (ring * DESCRIPTOR_WORDS)];
}

static uint32_t *chunk_of(const struct hvtrace_pool *pool, uint32_t ring, uint32_t slot)
{
    const struct hvtrace_layout_ *layout = &pool->layout_;
    const size_t index = ((size_t)ring * layout->chunks) + slot;
    return &pool->memory_[layout->first_chunk + (index * layout->chunk_words)];
}

int hvtrace_pool_writer(struct hvtrace_pool *pool, struct hvtrace_writer *writer, uint32_t cpu,
                        uint8_t level)
{
    uint32_t ring;

    if (!is_made(pool) || (writer == NULL) || (pool->writers_ == pool->layout_.rings)) {
        return -1;
    }
    ring = pool->writers_;
    pool->writers_++;

    clear_bytes(writer, sizeof(*writer));
    writer->descriptor_ = descriptor_of(pool, ring);
    writer->cursor_ = (pool->policy_ == (uint32_t)HVTRACE_DISCARD) ? cursor_of(pool, ring) : NULL;
    writer->first_chunk_ = chunk_of(pool, ring, 0);
    writer->chunks_ = pool->layout_.chunks;
    writer->chunk_words_ = pool->layout_.chunk_words;
    writer->wrap_ = pool->wrap_;
    store(&writer->owner_[0], OWNER_CPU | ((uint32_t)level << 8));
    store(&writer->owner_[1], cpu);
    copy(&writer->descriptor_[DESCRIPTOR_OWNER], writer->owner_, 2U);
    writer->epoch_ = NO_EPOCH;
    /* As if a full chunk were open, so that the first event opens one. */
    writer->commit_ = (uintptr_t)writer->chunk_words_ << 16;
    writer->gate_ = writer->commit_ | 0xffffU;
    return 0;
}

/* An interrupt may set the epoch too, so the compiler must not move or merge this store. */
static void set_epoch(struct hvtrace_writer *writer, uintptr_t epoch)
{
    *(volatile uintptr_t *)&writer->epoch_ = epoch;
}

/* Runs without the gate, perhaps inside another call of itself, so it changes only these words. */
static void count_nested(struct hvtrace_writer *writer)
{
    uint32_t nested;

    (void)increment(&writer->nested_);
    set_epoch(writer, NO_EPOCH);
    do {
        nested = load(&writer->nested_);
        /* Partner: a reader's load, after its copy of the drops. */
        store_release(&writer->descriptor_[DESCRIPTOR_NESTED], nested);
        /* Again if a deeper interrupt published a newer count just before that store. */
    } while (load(&writer->nested_) != nested);
}

/* Publishes drops at once, since there may never be another event to carry a mark. */
static void count_drops(struct hvtrace_writer *writer, uint64_t time, uint32_t dropped_now)
{
    const uint32_t nested = load(&writer->nested_);
    const uint64_t added = (uint64_t)dropped_now + (uint32_t)(nested - writer->nested_counted_);

    if (added != 0U) {
        volatile uint32_t *journal = &writer->descriptor_[DESCRIPTOR_DROPS];
        volatile uint32_t *entry = &journal[1U + ((writer->drop_reports_ % 2U) * DROP_WORDS)];

        writer->nested_counted_ = nested;
        writer->dropped_ += added;
        writer->drop_reports_++;
        /* Partner: a reader's fence after its copy. If it saw a new word, it sees the last count. */
        HVTRACE_RELEASE_FENCE_();
        store_long(&entry[0], writer->dropped_);
        store_long(&entry[2], time);
        store(&entry[4], nested);
        /* Partner: a reader's load of the count. */
        store_release(journal, writer->drop_reports_);
    }
}

/* Returns false if the policy keeps the oldest chunk. */
static bool open_chunk(struct hvtrace_writer *writer)
{
    const uint32_t number = writer->head_;
    uint32_t *chunk = &writer->first_chunk_[(size_t)writer->slot_ * writer->chunk_words_];

    if (writer->cursor_ != NULL) {
        /* Partner: the consumer's store of its cursor. Its copies are complete by then. */
        if (distance(load_acquire(writer->cursor_), number, writer->wrap_) >= writer->chunks_) {
            return false;
        }
    }
    writer->slot_ = ((writer->slot_ + 1U) < writer->chunks_) ? (writer->slot_ + 1U) : 0U;
    writer->head_++;
    if (writer->head_ == writer->wrap_) {
        writer->head_ = 0;
        store(&writer->descriptor_[DESCRIPTOR_WRAPPED], 1U);
    }
    /* Closes the last chunk. Partner: a reader's first load of the head. */
    store_release(&writer->descriptor_[DESCRIPTOR_HEAD], writer->head_);
    /*
     * Partner: a reader's fence after its copy. If it copied any word stored from here on, it then
     * sees the new head and throws the copy away.
     */
    HVTRACE_RELEASE_FENCE_();
    clear(&chunk[CHUNK_OWNER], CHUNK_RECORDS - CHUNK_OWNER);
    copy(&chunk[CHUNK_OWNER], writer->owner_, 2U);
    store(&chunk[CHUNK_COMMIT], 0);
    /* Partner: a reader's load of the tag, which keeps it from the old commit word. */
    store_release(&chunk[CHUNK_TAG], number + 1U);

    writer->stored_ += writer->commit_ & 0xffffU;
    writer->chunk_ = chunk;
    writer->commit_ = (uintptr_t)CHUNK_RECORDS << 16;
    return true;
}

static NOT_INLINED void store_mark(uint32_t *mark, uint64_t time, uint64_t stored, uint64_t dropped)
{
    store(&mark[0], MARK_HEADER);
    store_long(&mark[1], time);
    store_long(&mark[3], stored);
    store_long(&mark[5], dropped);
}

#ifdef HVTRACE_HOSTED_
/* The library for Linux also has processes' pools, whose writers are the Rust tracer's. */
extern bool hvtrace_thread_make_room_(struct hvtrace_writer *writer, uintptr_t gate, uint64_t time,
                                      size_t words);
#endif

bool hvtrace_make_room_2_(struct hvtrace_writer *writer, uintptr_t gate, uint64_t time, size_t words)
{
    const size_t needed = MARK_WORDS + words;
    bool has_room;

    if (writer->commit_ == 0U) {
        /* It has no ring yet. */
        return false;
    }
#ifdef HVTRACE_HOSTED_
    if (writer->is_rust_ != 0U) {
        return hvtrace_thread_make_room_(writer, gate, time, words);
    }
#endif
    if (gate == 0U) {
        count_nested(writer);
        return false;
    }
    has_room = ((writer->commit_ >> 16) + needed) <= writer->chunk_words_;
    if (!has_room && ((CHUNK_RECORDS + needed) <= writer->chunk_words_)) {
        has_room = open_chunk(writer);
    }
    /* Set before `nested_` is read, so that a later nested drop still asks for its mark. */
    set_epoch(writer, has_room ? (uintptr_t)(time >> 32) : NO_EPOCH);
    count_drops(writer, time, has_room ? 0U : 1U);
    if (has_room) {
        /* The mark becomes visible with the event that follows it. */
        store_mark(&writer->chunk_[writer->commit_ >> 16], time,
                   writer->stored_ + (writer->commit_ & 0xffffU), writer->dropped_);
        writer->commit_ += (uintptr_t)MARK_WORDS << 16;
    } else {
        /* Partner: the barrier in hvtrace_take_gate_. */
        HVTRACE_BARRIER_();
        writer->gate_ = gate;
    }
    return has_room;
}

/* ======== The stream. It reads the pool as any reader does: copy first, check afterwards. ======== */

/* The kinds of frame. docs/reference/format-pool.md describes each. */
#define FRAME_DESCRIPTION 1U
#define FRAME_SETTINGS 2U
#define FRAME_RECORDS 3U
#define FRAME_MORE 4U
#define FRAME_QUIET 5U
#define FRAME_END 6U

/* Places in a stream's buffer. Word 0 is kept for the framing, and the checksum follows the body. */
#define FRAME_KIND 1U
#define FRAME_NUMBER 2U
#define FRAME_ARGUMENT 3U
#define FRAME_BODY 4U
#define BODY_WORDS 59U

static uint32_t at_most(uint32_t value, uint32_t limit)
{
    return (value < limit) ? value : limit;
}

/*
 * Completes a frame whose body is in place. It gets a zero byte at each end and none inside (COBS):
 * the byte after the first zero, and each zero in the frame, becomes the distance to the next.
 */
static void seal_frame(struct hvtrace_stream *stream, uint32_t kind, uint32_t argument, uint32_t body_words)
{
    uint32_t *words = stream->buffer_;
    uint8_t *bytes = (uint8_t *)words;
    const uint32_t checksum = FRAME_BODY + body_words;
    const uint32_t last = (checksum + 1U) * 4U;
    uint32_t zero = 3;

    words[0] = 0;
    store(&words[FRAME_KIND], kind);
    store(&words[FRAME_NUMBER], stream->frames_);
    store(&words[FRAME_ARGUMENT], argument);
    store(&words[checksum], crc32_of(&words[FRAME_KIND], (checksum - FRAME_KIND) * 4U));
    bytes[last] = 0;
    for (uint32_t at = 4; at <= last; at++) {
        if (bytes[at] == 0U) {
            bytes[zero] = (uint8_t)(at - zero);
            zero = at;
        }
    }
    stream->frames_++;
    stream->sent_ = 2;
    stream->end_ = last + 1U;
}

/* Completes a frame of the ring whose turn it is. */
static NOT_INLINED void seal_ring_frame(struct hvtrace_stream *stream, uint32_t kind, uint32_t body_words)
{
    const uint32_t *owner = &descriptor_of(stream->pool_, stream->ring_)[DESCRIPTOR_OWNER];
    const uint32_t level = load(&owner[0]) & 0xff00U;
    seal_frame(stream, kind | level | (stream->ring_ << 16), load(&owner[1]), body_words);
}

/* How many chunks the writer has opened since the one being read, that one included. */
static NOT_INLINED uint32_t chunks_behind(const struct hvtrace_stream *stream)
{
    const struct hvtrace_pool *pool = stream->pool_;
    uint32_t head;

    /* Partner: the fence in open_chunk. If a copy before this was torn, the new head is seen. */
    HVTRACE_ACQUIRE_FENCE_();
    /* Partner: the store in open_chunk. The commit word of any chunk but the newest is then final. */
    head = load_acquire(&descriptor_of(pool, stream->ring_)[DESCRIPTOR_HEAD]);
    return distance(stream->rings_[stream->ring_].chunk_, head, pool->wrap_);
}

static NOT_INLINED const uint32_t *chunk_being_read(const struct hvtrace_stream *stream)
{
    uint64_t number = stream->rings_[stream->ring_].chunk_;
    return chunk_of(stream->pool_, stream->ring_, divide(&number, stream->pool_->layout_.chunks));
}

static NOT_INLINED void skip_chunks(struct hvtrace_stream *stream, uint32_t count)
{
    const struct hvtrace_pool *pool = stream->pool_;
    struct hvtrace_stream_ring *ring = &stream->rings_[stream->ring_];
    uint64_t number = (uint64_t)ring->chunk_ + count;

    ring->chunk_ = divide(&number, pool->wrap_);
    ring->offset_ = CHUNK_RECORDS;
    ring->last_event_ = 0;
    stream->owed_words_ = 0;
    if (pool->policy_ == (uint32_t)HVTRACE_DISCARD) {
        /* Partner: the load in open_chunk. */
        store_release(cursor_of(pool, stream->ring_), ring->chunk_);
    }
}

/* Moves to the ring's next unsent word, and returns how many its chunk has from there. */
static uint32_t find_unsent(struct hvtrace_stream *stream)
{
    const struct hvtrace_layout_ *layout = &stream->pool_->layout_;
    const struct hvtrace_stream_ring *ring = &stream->rings_[stream->ring_];

    /* Bounded, because a writer that keeps overtaking must not hold the caller here. */
    for (uint32_t tries = 0; tries < (layout->chunks + 2U); tries++) {
        const uint32_t behind = chunks_behind(stream);
        if (behind > layout->chunks) {
            skip_chunks(stream, behind - layout->chunks);
        } else if (behind > 0U) {
            const uint32_t *chunk = chunk_being_read(stream);
            /* Partners: the stores of the tag in open_chunk, and of the commit word after an event. */
            const bool is_ready = load_acquire(&chunk[CHUNK_TAG]) == (ring->chunk_ + 1U);
            const uint32_t end = load_acquire(&chunk[CHUNK_COMMIT]) >> 16;
            if (is_ready && (end > ring->offset_) && (end <= layout->chunk_words)) {
                return end - ring->offset_;
            }
            if (behind == 1U) {
                break;
            }
            skip_chunks(stream, 1U);
        } else {
            break;
        }
    }
    return 0;
}

/* Copies words of the chunk being read. Returns false if the writer has reused it meanwhile. */
static bool copy_from_chunk(const struct hvtrace_stream *stream, uint32_t *to, uint32_t offset, uint32_t count)
{
    copy(to, &chunk_being_read(stream)[offset], count);
    return chunks_behind(stream) <= stream->pool_->layout_.chunks;
}

/*
 * Follows the `copied` words at `records`, of `unsent` that the chunk has, and returns how many go
 * into this frame: whole records, or the start of an event that is too large for one.
 */
static uint32_t take_records(struct hvtrace_stream *stream, const uint32_t *records, uint32_t copied,
                             uint32_t unsent)
{
    struct hvtrace_stream_ring *ring = &stream->rings_[stream->ring_];
    bool has_event = false;
    uint32_t at = 0;

    while (at < copied) {
        const uint32_t header = load(&records[at]);
        const uint32_t words = header >> 12;
        const bool is_whole = words <= (copied - at);

        if ((words < 2U) || (words > (unsent - at))) {
            /* Something else wrote here. The next chunk's mark will count the rest of this as lost. */
            ring->offset_ = stream->pool_->layout_.chunk_words;
            ring->last_event_ = 0;
            return at;
        }
        if (!is_whole && (has_event || (header == MARK_HEADER))) {
            break;
        }
        if (header == MARK_HEADER) {
            ring->time_high_ = load(&records[at + 2U]);
            ring->stored_ = load_long(&records[at + 3U]);
            ring->dropped_ = load_long(&records[at + 5U]);
            ring->last_event_ = 0;
        } else {
            has_event = true;
            ring->stored_++;
            ring->last_event_ = ring->offset_ + at;
        }
        at += words;
    }
    if (at > copied) {
        stream->owed_words_ = at - copied;
        at = copied;
    }
    ring->offset_ += at;
    return at;
}

/* Puts a mark before the copy of an event that follows it, which is event number `stored`. */
static NOT_INLINED void mark_event(const struct hvtrace_stream_ring *ring, uint32_t *mark, uint64_t stored)
{
    const uint64_t time = ((uint64_t)ring->time_high_ << 32) | load(&mark[MARK_WORDS + 1U]);
    store_mark(mark, time, stored, ring->dropped_);
}

/* Makes a frame of the ring's next records, if it has any. */
static bool frame_records(struct hvtrace_stream *stream)
{
    struct hvtrace_stream_ring *ring = &stream->rings_[stream->ring_];
    uint32_t *body = &stream->buffer_[FRAME_BODY];
    const uint32_t unsent = find_unsent(stream);
    /* A frame starts with a mark, so that it can be read without the last. A chunk has its own. */
    const bool needs_mark = (stream->owed_words_ == 0U) && (ring->offset_ != CHUNK_RECORDS);
    const uint32_t start = needs_mark ? MARK_WORDS : 0U;
    uint32_t count = at_most(unsent, BODY_WORDS - start);
    uint32_t kind = FRAME_RECORDS;

    if (unsent == 0U) {
        stream->owed_words_ = 0;
        return false;
    }
    if (!copy_from_chunk(stream, &body[start], ring->offset_, count)) {
        /* The writer has come round. An empty frame says that there is more to send. */
        count = 0;
    } else if (stream->owed_words_ > 0U) {
        count = at_most(count, stream->owed_words_);
        stream->owed_words_ -= count;
        ring->offset_ += count;
        kind = FRAME_MORE;
    } else {
        if (start > 0U) {
            mark_event(ring, body, ring->stored_);
        }
        count = start + take_records(stream, &body[start], count, unsent);
    }
    seal_ring_frame(stream, kind, count);
    return true;
}

/* How many events the ring's writer has dropped, or 0 if it is publishing that just now. */
static uint64_t read_drops(const uint32_t *descriptor)
{
    const uint32_t *journal = &descriptor[DESCRIPTOR_DROPS];
    /* Partners: the last store in count_drops, and its fence. */
    const uint32_t count = load_acquire(journal);
    const uint32_t *entry = &journal[1U + (((count - 1U) % 2U) * DROP_WORDS)];
    const uint64_t dropped = load_long(&entry[0]);
    const uint32_t counted = load_acquire(&entry[4]);
    const bool is_whole = load(journal) == count;
    /* Partner: the store in count_nested, which may be an interrupted handler's older count. */
    const uint32_t uncounted = load_acquire(&descriptor[DESCRIPTOR_NESTED]) - counted;

    return is_whole ? (dropped + ((uncounted < 0x80000000U) ? uncounted : 0U)) : 0U;
}

/*
 * Makes a frame of the ring's next records, or else one that says how many it has had up to `now`.
 * That one repeats the last event, so that a host which missed it learns what a quiet CPU is doing.
 */
static void frame_ring(struct hvtrace_stream *stream, uint64_t now)
{
    const struct hvtrace_stream_ring *ring = &stream->rings_[stream->ring_];
    uint32_t *body = &stream->buffer_[FRAME_BODY];
    /* Before the records, so that every event from before these drops has been sent. */
    const uint64_t dropped = read_drops(descriptor_of(stream->pool_, stream->ring_));
    uint32_t count = 0;

    if (frame_records(stream)) {
        return;
    }
    if (ring->last_event_ != 0U) {
        const uint32_t words = ring->offset_ - ring->last_event_;
        if ((words <= (BODY_WORDS - (2U * MARK_WORDS))) &&
            copy_from_chunk(stream, &body[MARK_WORDS], ring->last_event_, words)) {
            mark_event(ring, body, ring->stored_ - 1U);
            count = MARK_WORDS + words;
        }
    }
    store_mark(&body[count], now, ring->stored_, dropped);
    seal_ring_frame(stream, FRAME_QUIET, count + MARK_WORDS);
}

/* Makes a frame of the next change of settings, if there is one. */
static bool frame_settings(struct hvtrace_stream *stream)
{
    const struct hvtrace_pool *pool = stream->pool_;
    uint32_t *body = &stream->buffer_[FRAME_BODY];
    /* Partner: the store in publish_settings. */
    const uint32_t changes = load_acquire(&pool->memory_[pool->layout_.history]);
    uint32_t offset = stream->change_offset_;
    uint32_t count;

    if (changes == stream->change_) {
        return false;
    }
    /* Half of the history lies between this entry and the one that is being written. */
    if ((changes - stream->change_) > (HISTORY_SLOTS / 2U)) {
        stream->change_ = changes - (HISTORY_SLOTS / 2U);
        offset = 0;
    }
    count = at_most(pool->layout_.settings_words - offset, BODY_WORDS - 1U);
    store(&body[0], stream->change_);
    copy(&body[1], &history_entry(pool, stream->change_)[offset], count);
    seal_frame(stream, FRAME_SETTINGS, offset, 1U + count);
    stream->change_offset_ = offset + count;
    if (stream->change_offset_ == pool->layout_.settings_words) {
        stream->change_offset_ = 0;
        stream->change_++;
    }
    return true;
}

/*
 * Makes the next frame of a round. A round repeats what a host needs if it joined late or lost a
 * frame: the header and schema, how far each ring has come, and the settings in force.
 */
static void frame_round(struct hvtrace_stream *stream, uint64_t now)
{
    const struct hvtrace_pool *pool = stream->pool_;
    const uint32_t description_words = SCHEMA + ((pool->layout_.schema_bytes + 3U) / 4U);
    /* The steps count the words of the description, and then the rings. */
    const uint32_t step = stream->round_step_;

    stream->round_time_ = now;
    if (step < description_words) {
        const uint32_t count = at_most(description_words - step, BODY_WORDS);
        copy(&stream->buffer_[FRAME_BODY], &pool->memory_[step], count);
        seal_frame(stream, FRAME_DESCRIPTION, step, count);
        stream->round_step_ += count;
    } else if ((step - description_words) < *(const volatile uint32_t *)&pool->writers_) {
        stream->ring_ = step - description_words;
        frame_ring(stream, now);
        stream->round_step_++;
    } else {
        stream->round_step_ = 0;
        if (stream->urgent_rounds_ > 0U) {
            stream->urgent_rounds_--;
        }
        if (stream->is_ending_) {
            seal_frame(stream, FRAME_END, stream->urgent_rounds_, 0);
        } else {
            stream->change_--;
            (void)frame_settings(stream);
        }
    }
}

/* Whether an eighth of a second has passed since the last frame of a round. */
static bool is_round_due(const struct hvtrace_stream *stream, uint64_t now)
{
    const uint64_t hz = stream->pool_->hz_;
    return (now - stream->round_time_) >= ((hz != 0U) ? (hz / 8U) : 0x100000U);
}

/* Puts the next frame into the buffer. Returns false if there is nothing to send. */
static bool next_frame(struct hvtrace_stream *stream)
{
    const struct hvtrace_pool *pool = stream->pool_;
    const uint64_t now = pool->now_();
    /* Before the rings are read. Partner: the store in hvtrace_pool_close. */
    const bool is_closed = load_acquire(&pool->memory_[STATUS_CLOSED]) != 0U;
    const bool was_round = stream->was_round_;

    stream->was_round_ = false;
    if (stream->is_ending_ && (stream->urgent_rounds_ == 0U)) {
        return false;
    }
    if (((stream->owed_words_ > 0U) && frame_records(stream)) || frame_settings(stream)) {
        return true;
    }
    /* On a slow line a round is always due. It must not keep the events from their turn. */
    if ((stream->urgent_rounds_ == 0U) && (was_round || !is_round_due(stream, now))) {
        for (uint32_t turn = 0; turn < pool->layout_.rings; turn++) {
            stream->ring_ = ((stream->ring_ + 1U) < pool->layout_.rings) ? (stream->ring_ + 1U) : 0U;
            if (frame_records(stream)) {
                return true;
            }
        }
        if (!is_closed) {
            return false;
        }
        /* Twice, so that the final counts survive the loss of a frame. */
        stream->is_ending_ = true;
        stream->urgent_rounds_ = 2;
        stream->round_step_ = 0;
    }
    stream->was_round_ = true;
    frame_round(stream, now);
    return true;
}

int hvtrace_stream_start(struct hvtrace_stream *stream, const struct hvtrace_pool *pool,
                         struct hvtrace_stream_ring *rings, size_t count)
{
    if ((stream == NULL) || !is_made(pool) || (rings == NULL) || (count < pool->layout_.rings)) {
        return -1;
    }
    clear_bytes(stream, sizeof(*stream));
    clear_bytes(rings, pool->layout_.rings * sizeof(*rings));
    for (uint32_t ring = 0; ring < pool->layout_.rings; ring++) {
        rings[ring].offset_ = CHUNK_RECORDS;
    }
    stream->pool_ = pool;
    stream->rings_ = rings;
    stream->urgent_rounds_ = 1;
    return 0;
}

bool hvtrace_stream_drain(struct hvtrace_stream *stream, hvtrace_send_bytes *send, void *context)
{
    uint32_t unsent;
    size_t taken;

    if ((stream == NULL) || !is_made(stream->pool_) || (send == NULL)) {
        return false;
    }
    if (stream->sent_ == stream->end_) {
        if (!next_frame(stream)) {
            return false;
        }
    }
    unsent = stream->end_ - stream->sent_;
    taken = send(context, &((const uint8_t *)stream->buffer_)[stream->sent_], unsent);
    stream->sent_ += (taken < unsent) ? (uint32_t)taken : unsent;
    return true;
}

#endif
