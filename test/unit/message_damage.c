/* A message that is cut short or inconsistent fails its own fragment, and the window goes on. */
// sanitizers: asan
#include "test/rig/mock_wire.h"
#include "test/rig/operation.h"

enum { PEER = 1, WORDS = 400, UNFETCHED = 0x5a, SMALL_MESSAGE = 1024 };

static packet_t packet;
static uint64_t operand[WORDS], result[WORDS];

static void pass_one(void)
{
    rig_poll();
    if (wire_queued() != 0) {
        wire_take(0, &packet);
        rig_receive(packet.bytes, packet.length);
    }
}

static int flush(void)
{
    oriel_peer_flush(rig_peer(PEER), ORIEL_AT_TARGET);
    return rig_take_error();
}

static void intercept(void)
{
    rig_poll();
    wire_take(0, &packet);
}

static void check_window_works(void)
{
    static uint64_t stamp;
    operand[0] = ++stamp;
    rig_lock(PEER, true);
    operation_issue((operation_t){PUT, 2, RIG_SECOND, 1}, PEER, operand, NULL);
    operation_issue((operation_t){GET, 0, RIG_SECOND, 1}, PEER, NULL, result);
    rig_unlock(PEER, true);
    CHECK(flush() == MPI_SUCCESS);
    CHECK(result[0] == stamp);
    CHECK(rig_peer(0)->control->lock.cpu == 0);
}

/* One fragment with every form of record, under a lock. Its layout is new to the target. */
static void issue_mixture(bool with_refusal)
{
    result[0] = UNFETCHED;
    rig_lock(PEER, true);
    operation_issue((operation_t){FETCH_SUM, 0, RIG_FIRST, 1}, PEER, operand, result);
    operation_issue((operation_t){PUT, 2, RIG_FIRST + 64, 1}, PEER, operand, NULL);
    operation_issue((operation_t){GET, 0, with_refusal ? 0 : RIG_FIRST, 2}, PEER, NULL, result + 1);
    rig_unlock(PEER, true);
}

static void truncate_everywhere(bool dynamic, bool of_reply, bool with_refusal)
{
    bool whole = false;
    for (size_t length = 0; !whole; length++) {
        rig_open(dynamic, SMALL_MESSAGE, 0);
        issue_mixture(with_refusal);
        if (of_reply) {
            pass_one();
        }
        intercept();
        whole = length == packet.length;
        rig_receive(packet.bytes, length);
        /* Without a header it is nobody's message, and the intact one still counts. */
        bool counts = length >= sizeof packet.header;
        rig_receive(packet.bytes, packet.length);
        if (counts && !whole) {
            CHECK(flush() == MPI_ERR_INTERN);
            CHECK(result[0] == UNFETCHED);
        } else {
            CHECK(flush() == (with_refusal ? MPI_ERR_RMA_RANGE : MPI_SUCCESS));
            CHECK(result[0] == 0);
        }
        check_window_works();
        rig_close();
    }
}

/* Of a fragment with one fetching sum. False when there are no more ways. */
static bool spoil_fragment(int way)
{
    oriel_header_t *header = &packet.header;
    oriel_record_t *record = (oriel_record_t *) (packet.bytes + sizeof *header);
    switch (way) {
    case 0:
        header->record_count = 0;
        break;
    case 1:
        header->record_count = UINT16_MAX;
        break;
    case 2:
        header->result_bytes = 0;
        break;
    case 3:
        header->result_bytes = UINT32_MAX;
        break;
    case 4:
        header->flags |= ORIEL_MESSAGE_LOCKS;
        break;
    case 5:
        header->flags |= ORIEL_MESSAGE_UNLOCK;
        break;
    case 6:
        header->flags |= ORIEL_MESSAGE_QUIET;
        break;
    case 7:
        header->detail = ORIEL_SIGNALS;
        break;
    case 8:
        record->length = 0;
        break;
    case 9:
        record->length = 7;
        break;
    case 10:
        record->length = UINT32_MAX;
        break;
    case 11:
        record->action.element = ORIEL_ELEMENTS;
        break;
    case 12:
        record->action.operation = ORIEL_OPS;
        break;
    case 13:
        record->action.operation = ORIEL_MAXLOC;
        break;
    case 14:
        record->action.traits = ORIEL_FETCHES;
        break;
    case 15:
        record->form = ORIEL_FORM_SIGNAL;
        break;
    case 16:
        record->form = ORIEL_FORM_DATA;
        break;
    case 17:
        record->form = ORIEL_FORM_MORE_LAYOUT;
        break;
    case 18:
        record->form = UINT8_MAX;
        break;
    default:
        return false;
    }
    return true;
}

static void inconsistent_fragments(void)
{
    for (int way = 0;; way++) {
        operation_issue((operation_t){FETCH_SUM, 0, RIG_FIRST, 1}, PEER, operand, result);
        intercept();
        bool spoiled = spoil_fragment(way);
        rig_receive(packet.bytes, packet.length);
        CHECK(flush() == (spoiled ? MPI_ERR_INTERN : MPI_SUCCESS));
        CHECK((rig_arena[RIG_FIRST] == 0) == spoiled);
        check_window_works();
        if (!spoiled) {
            return;
        }
    }
}

static void strays(void)
{
    const int32_t sources[] = {-1, 0, RIG_PEERS + 1, INT32_MAX};
    operation_issue((operation_t){PUT, 0, RIG_FIRST + 8, 1}, PEER, operand, NULL);
    intercept();
    const oriel_header_t right = packet.header;
    for (int way = 0; way < 6; way++) {
        packet.header.source = way < 4 ? sources[way] : right.source;
        packet.header.window += way == 4;
        packet.header.sequence -= way == 5;
        rig_receive(packet.bytes, packet.length);
        CHECK(wire_queued() == 0 && rig_arena[RIG_FIRST + 8] == 0);
        packet.header = right;
    }
    rig_receive(packet.bytes, packet.length);
    CHECK(flush() == MPI_SUCCESS && rig_arena[RIG_FIRST + 8] != 0);
}

/* The data after a lost piece must not move up into its place. */
static void lost_piece(bool by_header)
{
    rig_open(true, SMALL_MESSAGE, 0);
    operation_issue((operation_t){PUT, 0, RIG_FIRST, WORDS}, PEER, operand, NULL);
    pass_one();
    intercept();
    packet.header.detail = by_header ? ORIEL_SIGNALS : 0;
    rig_receive(packet.bytes, packet.length - (by_header ? 0 : 8));
    CHECK(flush() == MPI_ERR_INTERN);
    const uint64_t *words = (const uint64_t *) (rig_arena + RIG_FIRST);
    for (int i = 0; i < WORDS; i++) {
        CHECK(words[i] == 0 || words[i] == operand[i]);
    }
    check_window_works();
    rig_close();
}

/* The rig checks that the detached region stays as it was. */
static void detach_between_pieces(void)
{
    rig_open(true, SMALL_MESSAGE, 0);
    operation_issue((operation_t){PUT, 0, RIG_FIRST, WORDS}, PEER, operand, NULL);
    pass_one();
    rig_toggle(0);
    CHECK(flush() == MPI_ERR_RMA_RANGE);
    check_window_works();
    rig_close();
}

int main(void)
{
    rig_on_wait = pass_one;
    for (int i = 0; i < WORDS; i++) {
        operand[i] = 1 + i;
    }
    for (int dynamic = 0; dynamic < 2; dynamic++) {
        rig_open(dynamic, SMALL_MESSAGE, 0);
        strays();
        inconsistent_fragments();
        rig_close();
        for (int variant = 0; variant < 4; variant++) {
            truncate_everywhere(dynamic, variant & 1, variant & 2);
        }
    }
    detach_between_pieces();
    lost_piece(false);
    lost_piece(true);
    return 0;
}
