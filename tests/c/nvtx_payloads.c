/* A library that uses each of NVTX's calls with extended payloads, through NVIDIA's own header. */

#include <nvtx3/nvToolsExtPayload.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name
#define HAS(name) NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_##name

enum { OPERATION = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, COLLECTIVE };

struct collective {
    int16_t rank;
    size_t bytes;
    int operation;
};

struct transfer {
    const char *message;
    float scale;
    char tag[3];
    int peers[2];
    int secret;
    struct collective inner;
};

static nvtxDomainHandle_t nccl;

static uint64_t schema(nvtxPayloadSchemaAttr_t of, const nvtxPayloadSchemaEntry_t *entries, size_t count) {
    of.fieldMask |= HAS(TYPE) | HAS(ENTRIES) | HAS(NUM_ENTRIES);
    of.entries = entries;
    of.numEntries = count;
    return nvtxPayloadSchemaRegister(nccl, &of);
}

/* With ids of its own choice, as NCCL does. The offsets are left to the tool. */
static void register_collective(void) {
    const nvtxPayloadEnum_t names[] = {{"sum", 0, 0}, {"max", 2, 0}};
    const nvtxPayloadEnumAttr_t operation = {
        .fieldMask = NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES |
                     NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE | NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID,
        .entries = names, .numEntries = COUNT(names), .sizeOfEnum = sizeof(int), .schemaId = OPERATION};
    nvtxPayloadEnumRegister(nccl, &operation);
    const nvtxPayloadSchemaEntry_t entries[] = {
        {.type = TYPE(INT16), .name = "rank"},
        {.type = TYPE(SIZE), .name = "bytes"},
        {.type = OPERATION, .name = "operation"}};
    const nvtxPayloadSchemaAttr_t of = {
        .fieldMask = HAS(STATIC_SIZE) | HAS(SCHEMA_ID), .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
        .payloadStaticSize = sizeof(struct collective), .schemaId = COLLECTIVE};
    schema(of, entries, COUNT(entries));
}

static uint64_t register_transfer(void) {
    const nvtxPayloadSchemaEntry_t entries[] = {
        {.flags = FLAG(EVENT_MESSAGE), .type = TYPE(CSTRING)},
        {.type = TYPE(FLOAT), .name = "scale"},
        {.type = TYPE(CSTRING), .name = "tag", .arrayOrUnionDetail = 3},
        {.flags = FLAG(ARRAY_FIXED_SIZE), .type = TYPE(INT), .name = "peers", .arrayOrUnionDetail = 2},
        {.flags = FLAG(HIDE), .type = TYPE(INT), .name = "secret"},
        {.type = COLLECTIVE, .offset = offsetof(struct transfer, inner)}};
    return schema((nvtxPayloadSchemaAttr_t){.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC}, entries, COUNT(entries));
}

static uint64_t register_packed(void) {
    const nvtxPayloadSchemaEntry_t entries[] = {
        {.flags = FLAG(EVENT_MESSAGE) | FLAG(ARRAY_ZERO_TERMINATED), .type = TYPE(CSTRING)},
        {.type = TYPE(UINT8), .name = "length"},
        {.flags = FLAG(ARRAY_LENGTH_INDEX), .type = TYPE(CSTRING), .name = "text", .arrayOrUnionDetail = 1},
        {.type = TYPE(INT32), .name = "after"},
        {.type = TYPE(INT32), .name = "past the end"}};
    const nvtxPayloadSchemaAttr_t of = {
        .fieldMask = HAS(ALIGNMENT), .type = NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC, .packAlign = 1};
    return schema(of, entries, COUNT(entries));
}

static nvtxEventAttributes_t event(const char *name) {
    return (nvtxEventAttributes_t){.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = name};
}

int run(void) {
    nccl = nvtxDomainCreateA("NCCL");
    register_collective();
    struct collective collective = {-3, 4096, 2};

    nvtxEventAttributes_t init = event("init"), reduce = event("reduce"), split = event("split");
    nvtxDomainRangePushEx(nccl, &init);
    nvtxRangePopPayload(nccl, &(nvtxPayloadData_t){NVTX_TYPE_PAYLOAD_SCHEMA_RAW, 1, "x"}, 1);

    nvtxPayloadRangePush(nccl, &reduce, COLLECTIVE, &collective, sizeof collective);
    nvtxDomainRangePop(nccl);

    collective.operation = 7;
    nvtxDomainRangePushEx(nccl, &split);
    nvtxRangePopPayload(nccl, &(nvtxPayloadData_t){COLLECTIVE, SIZE_MAX, &collective}, 1);

    const struct transfer transfer = {"sent", 0.5f, {'a', 'b', 'c'}, {1, 2}, 42, collective};
    const nvtxRangeId_t id =
        nvtxRangeStartPayload(nccl, &(nvtxPayloadData_t){register_transfer(), sizeof transfer, &transfer}, 1);
    const nvtxPayloadData_t done[] = {{TYPE(CSTRING), SIZE_MAX, "done"}, {TYPE(UINT8), 1, "\x09"}};
    nvtxRangeEndPayload(nccl, id, done, COUNT(done));

    const char packed[] = "packed\0\x02hi\xfe\xff\xff\xff";
    nvtxMarkPayload(nccl, &(nvtxPayloadData_t){register_packed(), sizeof packed, packed}, 1);

    nvtxRangePushPayload(nccl, &(nvtxPayloadData_t){TYPE(CSTRING_UTF16), SIZE_MAX, u"wide \u00e9"}, 1);
    nvtxRangePopPayload(nccl, NULL, 0);
    nvtxRangePushPayload(nccl, &(nvtxPayloadData_t){COLLECTIVE + 1, 1, "x"}, 1);
    nvtxDomainRangePop(nccl);

    nvtxRangePushA("work");
    nvtxRangePop();
    return nvtxDomainIsEnabled(nccl);
}
